#include "backends/llvm/address.h"

#include "core/polynomial.h"

namespace serried::cpu {
namespace {

struct Factor {
  Expr expr;

  bool operator==(const Factor&) const = default;
  bool operator<(const Factor& other) const { return expr->serial < other.expr->serial; }
};
using Sum = Polynomial<Factor>;

// Expands `expr` into a polynomial. A subexpression that is the same in all lanes stays one atom.
Sum expanded(ExprPool& exprs, Expr expr, VariableSet lanes) {
  if (const auto value = expr->as_integer()) return Sum::constant(*value);
  if (expr->kind != ExprKind::Operation || (expr->variables & lanes) == 0) return Sum::atom({expr});
  const auto operand = [&](int position) {
    return expanded(exprs, expr->operands[position], lanes);
  };
  switch (expr->op) {
    case ScalarOp::Add: return operand(0) + operand(1);
    case ScalarOp::Sub: return operand(0) - operand(1);
    case ScalarOp::Mul: return operand(0) * operand(1);
    // Writing i % n as i - (i / n) * n lets the (i / n) * n + i % n of a reshape cancel to i.
    case ScalarOp::Rem:
      return operand(0) - Sum::atom({exprs.apply(ScalarOp::Div, expr->operands)}) * operand(1);
    default: return Sum::atom({expr});
  }
}

}  // namespace

Address analyse_address(ExprPool& exprs, Expr offset, VariableSet lanes) {
  Address address{exprs.integer(0), exprs.integer(0), {}};
  const Sum sum = expanded(exprs, offset, lanes);
  for (const auto& [factors, coefficient] : sum.terms()) {
    Expr term = exprs.integer(coefficient);
    for (const Factor& factor : factors) term = exprs.mul(factor.expr, term);
    if ((term->variables & lanes) == 0) {
      address.uniform = exprs.add(address.uniform, term);
    } else if (factors.size() == 1 && factors[0].expr->kind == ExprKind::Variable) {
      address.steps[factors[0].expr->id] = coefficient;
    } else {
      address.irregular = exprs.add(address.irregular, term);
    }
  }
  return address;
}

}  // namespace serried::cpu
