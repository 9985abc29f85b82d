#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "loops/expr.h"

namespace serried::cpu {

using Builder = llvm::IRBuilder<>;

/// The iterations that run at once as vector lanes, such as 4 heads by 16 features.
///
/// A value has lanes only for the axes that it varies along, in row-major order, and is a scalar if
/// there are none. In the example, a weight for each head has 4 lanes and a feature has 64. A
/// parameter named `along` is such a set of axes, and so describes the layout of a value.
///
/// Each vector is padded to a power of two with poison, because LLVM passes vectors of other
/// lengths between basic blocks one element at a time.
class Tile {
 public:
  struct Axis {
    VariableId variable;
    int lanes;
    llvm::Value* start = nullptr;      // the variable's value in the first lane
    llvm::Value* remaining = nullptr;  // the number of lanes in range, as an i32; null if all are
  };

  explicit Tile(Builder& builder) : builder_(builder) {}

  std::vector<Axis> axes;  // outermost first
  Axis& axis(VariableId variable);

  /// The axes on which some lanes may be past the end of the loop.
  VariableSet masked() const;
  int lanes(VariableSet along) const;
  llvm::Type* type(llvm::Type* element, VariableSet along) const;

  /// The index on the axis `variable` of `lane`, in a value with the layout `along`. It is 0 if the
  /// layout lacks that axis.
  int coordinate(VariableSet along, int lane, VariableId variable) const;
  /// Maps `lane` of a value with the layout `along` to the lane with the same coordinates in a
  /// value with the layout `onto`.
  int projected(VariableSet along, int lane, VariableSet onto) const;

  llvm::Value* broadcast(llvm::Value* value, VariableSet from, VariableSet to) const;
  /// The values of a loop variable in its lanes: start, start + 1, and so on.
  llvm::Value* iota(VariableId variable);
  /// A mask of the lanes that are in range, or null if all of them are.
  llvm::Value* mask(VariableSet along) const;

  /// Picks lanes from the concatenation of `a` and `b`, and pads the result. `b` may be null.
  llvm::Value* shuffled(llvm::Value* a, llvm::Value* b, std::vector<int> picks) const;
  /// Returns `value` with copies of its first lane as padding, in place of poison. Freezing the
  /// poison is not enough: LLVM's code generator may still give a frozen lane one value in the test
  /// for a zero divisor and another in the division.
  llvm::Value* without_poison(llvm::Value* value, VariableSet along) const;
  /// Picks lanes like `shuffled`, but does not pad the result.
  llvm::Value* exactly(llvm::Value* value, const std::vector<int>& picks) const;

  /// A horizontal reduction: combines the lanes in pairs along each axis in `reduced`, until one
  /// lane is left on that axis.
  llvm::Value* folded(llvm::Value* value, VariableSet along, VariableSet reduced,
                      llvm::Constant* identity,
                      llvm::function_ref<llvm::Value*(llvm::Value*, llvm::Value*)> combine) const;

 private:
  Builder& builder_;
};

/// Yields `usual`, unless any lane of `rare` is true. In that case an unlikely branch runs the code
/// that `slow_path` emits, and its result replaces the whole vector.
llvm::Value* with_slow_path(Builder& builder, llvm::Value* rare, llvm::Value* usual,
                            llvm::function_ref<llvm::Value*()> slow_path);

/// Allocates a stack slot in the function's entry block, where LLVM can promote it to a register.
llvm::AllocaInst* local(Builder& builder, llvm::Type* type);

}  // namespace serried::cpu
