#pragma once

#include <llvm/ADT/ScopedHashTable.h>

#include "backends/llvm/memory_access.h"
#include "backends/llvm/prefetch.h"
#include "loops/stage.h"

namespace serried::cpu {

/// Emits the expressions of a stage on a tile. Each is computed once in a scope.
class Expressions {
 public:
  /// The function has the signature of a StageFunction.
  Expressions(Builder& builder, ExprPool& exprs, const Stage& stage, Tile& tile);

  /// While this lives, what is emitted is remembered; open one for each block that may not run.
  using Scope = llvm::ScopedHashTableScope<Expr, llvm::Value*>;
  Scope scope() { return {known_}; }

  /// The axes of the tile that an expression varies along.
  VariableSet along(Expr expr) const;
  llvm::Value* value(Expr expr);
  llvm::Value* value(Expr expr, VariableSet to) {
    return tile_.broadcast(value(expr), along(expr), to);
  }
  /// Gives a variable or an aggregate its value.
  void define(Expr expr, llvm::Value* value) { known_.insert(expr, value); }

  /// Emits now what needs only the `bound` variables, so that the loop to come does not repeat it.
  void hoist(const std::vector<Expr>& roots, VariableSet bound, bool may_load);

  void store(const Store& store);
  void prefetch(const Prefetch& wanted);
  /// Asks for the next block's data. All variables must have a value.
  void fetch_upcoming();

 private:
  llvm::Value* compute(Expr expr);
  llvm::Value* branching_select(Expr select);
  Access access(BufferId buffer, DType dtype, Expr offset, VariableSet lanes);
  Access access(Expr load);
  /// The loads that gather the neighbours of what this one gathers, such as the coordinates of a
  /// point, by their distance from it.
  std::map<int64_t, Expr> record_around(Expr load);
  void load_record(const std::map<int64_t, Expr>& fields);
  llvm::Value* load(const Access& access, DType dtype);
  /// Zero unless the lanes lie close together, and fill a good part of a line.
  int64_t bytes_spanned(const Access& access, DType dtype) const;
  void fetch_ahead(BufferId buffer, DType dtype, Expr offset, const Access& at);

  Builder& builder_;
  ExprPool& exprs_;
  Tile& tile_;
  const Stage& stage_;
  VariableSet reduced_ = 0;
  std::map<BufferId, llvm::Value*> buffers_;
  std::map<BufferId, std::vector<Expr>> loads_;
  llvm::ScopedHashTable<Expr, llvm::Value*> known_;
  Scope outermost_{known_};
};

}  // namespace serried::cpu
