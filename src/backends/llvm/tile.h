#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "loops/expr.h"

namespace serried::cpu {

using Builder = llvm::IRBuilder<>;

/// The iterations that run at once: a few of one level, times a few of the next, and so on.
///
/// A value has lanes only for the axes that it varies along, in row-major order, and is a scalar
/// if there are none. Its vector is padded to a power of two with poison, because LLVM passes
/// other vectors between basic blocks one element at a time.
class Tile {
 public:
  struct Axis {
    VariableId variable;
    int lanes;
    llvm::Value* start = nullptr;
    llvm::Value* remaining = nullptr;  // an i32; null if all lanes are in range
  };

  explicit Tile(Builder& builder) : builder_(builder) {}

  std::vector<Axis> axes;  // outermost first
  Axis& axis(VariableId variable);

  VariableSet variables() const;
  VariableSet masked() const;
  int lanes(VariableSet along) const;
  llvm::Type* type(llvm::Type* element, VariableSet along) const;

  /// The position on one axis of a lane of a value that varies `along` some.
  int coordinate(VariableSet along, int lane, VariableId variable) const;
  /// The lane of a value on fewer axes that such a lane corresponds to.
  int projected(VariableSet along, int lane, VariableSet onto) const;

  llvm::Value* broadcast(llvm::Value* value, VariableSet from, VariableSet to) const;
  /// The value of a variable of the tile in each of its lanes.
  llvm::Value* iota(VariableId variable);
  /// Which lanes are in range, or null if all are.
  llvm::Value* mask(VariableSet along) const;

  /// Picks lanes from two vectors laid end to end, and pads the result.
  llvm::Value* shuffled(llvm::Value* a, llvm::Value* b, std::vector<int> picks) const;
  /// The same value, padded with its first lane. Freezing poison is not enough: LLVM's code
  /// generator may still give a frozen lane one value in a guard and another in a division.
  llvm::Value* without_poison(llvm::Value* value, VariableSet along) const;
  /// Exactly these lanes, with no padding.
  llvm::Value* exactly(llvm::Value* value, const std::vector<int>& picks) const;

  /// Combines the lanes along `reduced` in pairs, until one is left.
  llvm::Value* folded(llvm::Value* value, VariableSet along, VariableSet reduced,
                      llvm::Constant* identity,
                      llvm::function_ref<llvm::Value*(llvm::Value*, llvm::Value*)> combine) const;

 private:
  Builder& builder_;
};

/// `usual`, but if any lane is `rare`, what `mended` emits behind a branch.
llvm::Value* unless_any(Builder& builder, llvm::Value* rare, llvm::Value* usual,
                        llvm::function_ref<llvm::Value*()> mended);

/// Room in the frame of the function being built.
llvm::AllocaInst* local(Builder& builder, llvm::Type* type);

}  // namespace serried::cpu
