#include "backends/llvm/interior.h"

#include "backends/llvm/address.h"
#include "core/algorithm.h"

namespace serried::cpu {
namespace {

void collect_conjuncts(Expr condition, std::vector<Expr>& conjuncts) {
  if (condition->is(ScalarOp::And)) {
    for (const Expr operand : condition->operands) collect_conjuncts(operand, conjuncts);
  } else if (!contains(conjuncts, condition)) {
    conjuncts.push_back(condition);
  }
}

/// The minimum of `margin` over the lanes of the current tile and all iterations of the sequential
/// loops. An affine function has its minimum at a corner, so each variable takes its first or its
/// last value, by the sign of its coefficient. Returns null if `margin` is not affine, or if it
/// depends on a sequential loop whose bounds vary with another loop.
Expr least_of(ExprPool& exprs, Expr margin, const std::vector<Loop>& loops) {
  const Address linear = analyse_address(exprs, margin, ~VariableSet{0});
  if (linear.irregular->variables != 0) return nullptr;
  Expr least = linear.uniform;
  for (const Loop& loop : loops) {
    const Level& level = loop.level;
    const int64_t step = linear.step(level.variable);
    if (step == 0) continue;
    const bool is_parallel = level.role == Role::Parallel;
    if (!is_parallel && (level.begin->variables | level.end->variables) != 0) return nullptr;
    const Expr first = is_parallel ? exprs.variable(level.variable) : level.begin;
    const Expr end = is_parallel ? exprs.add(first, exprs.integer(loop.lanes)) : level.end;
    least = exprs.add(
        least, exprs.mul(step > 0 ? first : exprs.sub(end, exprs.integer(1)), exprs.integer(step)));
  }
  return least;
}

}  // namespace

std::vector<EdgeTest> edge_tests(Routine& routine, const std::vector<Loop>& loops) {
  ExprPool& exprs = routine.exprs;
  std::vector<Expr> conjuncts;
  for (const Expr expr : post_order(routine.stage.sinks())) {
    if (expr->is_guarded()) collect_conjuncts(expr->guard(), conjuncts);
  }
  std::vector<EdgeTest> tests;
  for (const Expr test : conjuncts) {
    const bool compares = test->is(ScalarOp::Le) || test->is(ScalarOp::Lt);
    if (!compares || test->loads || test->variables == 0 || test->operands[0]->dtype != DType::I64)
      continue;
    // `a <= b` holds everywhere if `0 <= min(b - a)`, and likewise for `<`.
    if (const Expr least = least_of(exprs, exprs.sub(test->operands[1], test->operands[0]), loops))
      tests.push_back({test, exprs.apply(test->op, {exprs.integer(0), least})});
  }
  return tests;
}

}  // namespace serried::cpu
