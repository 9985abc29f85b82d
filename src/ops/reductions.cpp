#include "ops/reductions.h"

#include "ops/creation.h"
#include "ops/lowering.h"
#include "ops/registry.h"
#include "ops/span.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

// With more results than this there is enough parallel work without splitting the reduced axis.
constexpr double kFewResults = 2048;

Type reduce_meta(const Node& node) {
  const Value x = node.operands[0];
  invariant(takes(node.get<ScalarOp>("op"), x.dtype()), "a reduction on a dtype that it lacks");
  return {x.dtype(), picked(x.shape(), other_axes(node.get<Axes>("axes"), x.rank()))};
}

void lower_reduce(Lowering& lowering, Value value) {
  const Value x = value.operand(0);
  const auto& axes = value->get<Axes>("axes");
  std::vector<Role> roles(x.rank(), Role::Parallel);
  for (const int axis : axes) roles[axis] = Role::Reduced;
  const Nest nest{.extents = x.shape(),
                  .roles = roles,
                  .splits = estimate(value.shape(), lowering.program().hints) <= kFewResults};
  const Index index = lowering.open(nest);
  const Index kept = picked(index, other_axes(axes, x.rank()));
  const Expr term = lowering.read(x, index);
  // Axes that have turned out to have one element get no level.
  const bool has_terms = lowering.stage().has(Role::Reduced);
  lowering.store(value, kept,
                 has_terms ? lowering.exprs().reduce(value->get<ScalarOp>("op"), term) : term);
}

Value reduce_derivative(Value result, int /*operand*/, Value cotangent) {
  const Value x = result.operand(0);
  const auto& axes = result->get<Axes>("axes");
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  return Span(x, {axes}).derivative(result->get<ScalarOp>("op"), x, reshape(result, shape),
                                    reshape(cotangent, shape));
}

template <ScalarOp Op>
Value total(Value x, const Over& over, bool keep_axes, std::optional<DType> dtype) {
  const Span span(x, over);
  x = cast(x, total_dtype(x, dtype));
  return cast(span.finished(span.total(x, Op), keep_axes), x.dtype());
}

Value mean(Value x, const Over& over, bool keep_axes, std::optional<DType> dtype) {
  const DType result = dtype.value_or(x.dtype());
  if (!is_float(result)) x.graph().reject("needs a float dtype, not {}", name_of(result));
  const Span span(x, over);
  const Value terms = is_float(x.dtype()) ? cast(x, widened(result)) : averageable(x);
  return cast(span.finished(span.total(terms, Add) / span.count(), keep_axes), result);
}

template <ScalarOp Op>
Value extreme(Value x, const Over& over, bool keep_axes) {
  const Span span(x, over);
  span.require_elements();
  return cast(span.finished(span.total(x, Op), keep_axes), x.dtype());
}

/// The extreme, and the first position that has it, which is -1 in an empty row.
template <ScalarOp Op>
Values extreme_and_position(Value x, const Over& over, bool keep_axes) {
  const Span span(x, over);
  const Value best = extreme<Op>(x, over, true);
  const Value places =
      where(attains(x, span.spread(best)), span.positions(), Scalar::highest(DType::I64));
  const Value first = minimum(span.total(places, Min), span.count().as(x.graph(), DType::I64) - 1);
  return {span.finished(best, keep_axes), span.finished(first, keep_axes)};
}

// Here an empty list does mean no axes, and u8 stays u8.
template <ScalarOp Op>
Value truth(Value x, const Over& over, bool keep_axes) {
  const Span span(x, over);
  Value result = cast(x, DType::Bool);
  if (over.rows || over.axes != Axes{}) result = span.finished(span.total(result, Op), keep_axes);
  return x.dtype() == DType::U8 ? cast(result, DType::U8) : result;
}

}  // namespace

const Primitive kReduce{
    .name = "reduce", .meta = reduce_meta, .lower = lower_reduce, .derivative = reduce_derivative};

Value reduce(Value x, ScalarOp op, Axes axes) {
  const Shape shape = picked(x.shape(), other_axes(axes, x.rank()));
  std::erase_if(axes, [&](int axis) { return x.extent(axis) == 1; });
  if (axes.empty()) return reshape(x, shape);
  return reshape(x.graph().add(kReduce, {x}, {{"op", on_dtype(op, x.dtype())}, {"axes", axes}}),
                 shape);
}

Value wide_reduce(Value x, ScalarOp op, const Axes& axes, bool keep_axes) {
  const Value reduced = reduce(widen(x), op, axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  return keep_axes ? reshape(reduced, shape) : reduced;
}

Value averageable(Value x) {
  return is_float(x.dtype()) ? widen(x) : cast(x, x.graph().widest_float);
}

std::vector<Operator> reduction_operators() {
  return {
      define("sum", total<Add>),
      define("prod", total<Mul>),
      define("mean", mean),
      define("amax", extreme<Max>),
      define("amin", extreme<Min>),
      define("argmax", extreme_and_position<Max>),
      define("argmin", extreme_and_position<Min>),
      define("any", truth<Or>),
      define("all", truth<And>),
  };
}

}  // namespace serried
