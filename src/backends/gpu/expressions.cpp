#include "backends/gpu/expressions.h"

#include "backends/gpu/arithmetic.h"
#include "core/algorithm.h"
#include "core/error.h"

namespace serried::gpu {

std::string Expressions::value(Expr expr) {
  if (expr->kind == ExprKind::Constant) return constant(expr->value);
  if (expr->kind == ExprKind::Symbol) return fmt::format("s{}", expr->id);
  if (expr->kind == ExprKind::Variable) return fmt::format("v{}", expr->id);
  if (const auto known = names_.find(expr); known != names_.end()) return known->second;
  const std::string computed = formula(expr);
  source_.line("const {} t{} = {};", register_type(expr->dtype), count_, computed);
  return names_[expr] = fmt::format("t{}", count_++);
}

std::string Expressions::formula(Expr expr) {
  invariant(expr->kind == ExprKind::Load || expr->kind == ExprKind::Operation,
            "an aggregate is used before its loop, or a kernel asks for its block");
  const auto operands = map_each(expr->operands, [&](Expr operand) { return value(operand); });
  if (expr->kind == ExprKind::Load) {
    return fmt::format(fmt::runtime(expr->is_guarded() ? "{2} ? b{0}[{1}] : 0" : "b{0}[{1}]"),
                       expr->id, operands[0], operands[1]);
  }
  const DType dtype = expr->operands.back()->dtype;
  return expr->op == ScalarOp::Cast ? converted(operands[0], dtype, expr->dtype)
                                    : operation(expr->op, dtype, operands);
}

void Expressions::block(const std::string& head, const std::function<void()>& inside) {
  auto outside = names_;
  source_.block(head, inside);
  names_ = std::move(outside);
}

void Expressions::write(const Stage& stage) {
  for (const Check& check : stage.checks)
    source_.line("if (!{}) *failed = 1;", value(check.condition));
  for (const Store& store : stage.stores) {
    const std::string place = fmt::format("b{}[{}]", store.buffer, value(store.index[0]));
    const std::string stored = value(store.value);
    const DType dtype = store.value->dtype;
    source_.line("{} = {};", place,
                 store.combine ? operation(on_dtype(*store.combine, dtype), dtype, {place, stored})
                               : stored);
  }
}

}  // namespace serried::gpu
