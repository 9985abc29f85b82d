#include "backends/halide/expressions.h"

#include "backends/halide/arithmetic.h"
#include "core/algorithm.h"
#include "core/error.h"

namespace serried::halide {

Expr stride_of(ExprPool& exprs, Expr offset, VariableId variable) {
  const auto varies = [&](Expr expr) { return (expr->variables & bit_of(variable)) != 0; };
  if (!varies(offset)) return exprs.integer(0);
  if (offset->kind == ExprKind::Variable) return exprs.integer(1);
  const bool is_product = offset->is(ScalarOp::Mul);
  if (!is_product && !offset->is(ScalarOp::Add) && !offset->is(ScalarOp::Sub)) return nullptr;
  const auto& operands = offset->operands;
  auto strides = map_each(operands, [&](Expr operand) {
    return is_product && !varies(operand) ? operand : stride_of(exprs, operand, variable);
  });
  if (contains(strides, nullptr) || (is_product && varies(operands[0]) && varies(operands[1])))
    return nullptr;
  return exprs.apply(offset->op, std::move(strides));
}

Halide::Expr Expressions::value(Expr expr) {
  const auto known = values_.find(expr);
  return known != values_.end() ? known->second : values_[expr] = compute(expr);
}

Halide::Expr Expressions::position(Expr expr) {
  if (expr->kind == ExprKind::Variable) return variable(expr->id);
  const auto operand = [&](int at) { return position(expr->operands[at]); };
  // Constant parts are computed in 64 bits and then truncated. In a guarded access they may
  // overflow 32 bits, which Halide would reject.
  if (expr->variables != 0) {
    if (expr->is(ScalarOp::Add)) return operand(0) + operand(1);
    if (expr->is(ScalarOp::Sub)) return operand(0) - operand(1);
    if (expr->is(ScalarOp::Mul)) return operand(0) * operand(1);
  }
  if (const auto known = expr->as_integer()) return static_cast<int32_t>(*known);
  return converted(value(expr), DType::I64, DType::I32);
}

Halide::Expr Expressions::scalar(Expr expr) {
  auto known = std::ranges::find(scalars, expr, [](const auto& entry) { return entry.first; });
  if (known == scalars.end()) {
    const std::string name = "s" + std::to_string(scalars.size());
    known = scalars.emplace(known, expr, Halide::Parameter(Halide::Int(64), false, 0, name));
  }
  return Halide::Internal::Variable::make(Halide::Int(64), known->second.name(), known->second);
}

// This builds Halide's internal Load node. The usual call of an image cannot be predicated, and
// would make Halide infer bounds for indices that Serried has already checked.
Halide::Expr Expressions::load(Expr expr) {
  const Halide::Type type = memory_type(expr->dtype);
  const std::string name = "b" + std::to_string(expr->id);
  const Halide::Parameter& buffer =
      buffers.try_emplace(expr->id, type, true, 1, name).first->second;
  const Halide::Expr guard = value(expr->guard());
  // The buffer's minimum is always 0. Subtracting it hides a constant negative offset from Halide,
  // which would reject it even under a guard.
  Halide::Expr offset = position(expr->operands[0]) -
                        Halide::Internal::Variable::make(Halide::Int(32), name + ".min.0", buffer);
  // Halide cannot vectorise a load whose guard varies across lanes while its offset does not.
  // Adding `!guard` makes the offset vary too, and changes it only where nothing is loaded.
  for (VariableId id = 0; id < kMostVariables; ++id) {
    if ((expr->guard()->variables & bit_of(id)) == 0) continue;
    const Expr stride = stride_of(exprs_, expr->operands[0], id);
    if (stride != nullptr && stride->as_integer().value_or(0) != 0) continue;
    offset += Halide::cast<int32_t>(!guard);
    break;
  }
  Halide::Expr loaded = Halide::Internal::Load::make(type, name, offset, {}, buffer, guard, {});
  if (expr->is_guarded()) loaded = Halide::select(guard, loaded, Halide::Internal::make_zero(type));
  return expr->dtype == DType::Bool ? loaded != 0 : loaded;
}

Halide::Expr Expressions::compute(Expr expr) {
  switch (expr->kind) {
    case ExprKind::Constant: return constant(expr->value);
    case ExprKind::Symbol:
    case ExprKind::Block: return scalar(expr);
    case ExprKind::Variable: return Halide::cast<int64_t>(variable(expr->id));
    case ExprKind::Load: return load(expr);
    case ExprKind::Operation: break;
    default: throw InternalError("an aggregate is used before its loop");
  }
  const auto operands = map_each(expr->operands, [&](Expr operand) { return value(operand); });
  const DType dtype = expr->operands.back()->dtype;
  return expr->op == ScalarOp::Cast ? converted(operands[0], dtype, expr->dtype)
                                    : operation(expr->op, dtype, operands);
}

}  // namespace serried::halide
