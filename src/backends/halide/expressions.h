#pragma once

#include <Halide.h>

#include <map>
#include <unordered_map>

#include "loops/expr.h"

namespace serried::halide {

/// How much `offset` grows for each step of `variable`, or null if it is not linear in that
/// variable.
Expr stride_of(ExprPool& exprs, Expr offset, VariableId variable);

/// Translates the expressions of a routine, and gathers the parameters that they read.
class Expressions {
 public:
  explicit Expressions(ExprPool& exprs) : exprs_(exprs) {}

  static Halide::Var variable(VariableId id) { return Halide::Var("v" + std::to_string(id)); }

  Halide::Expr value(Expr expr);
  /// Translates an offset or a loop bound to int32, the type in which Halide analyses indices.
  Halide::Expr position(Expr expr);
  /// Binds a Reduce expression to the Halide expression for its total.
  void define(Expr aggregate, Halide::Expr total) { values_[aggregate] = std::move(total); }
  void forget_values() { values_.clear(); }

  std::map<BufferId, Halide::Parameter> buffers;
  std::vector<std::pair<Expr, Halide::Parameter>> scalars;  // symbols, and fields of the block

 private:
  Halide::Expr scalar(Expr expr);
  Halide::Expr load(Expr expr);
  Halide::Expr compute(Expr expr);

  ExprPool& exprs_;
  std::unordered_map<Expr, Halide::Expr> values_;
};

}  // namespace serried::halide
