#include "ops/reductions.h"

#include "ops/creation.h"
#include "ops/lowering.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

// With more results than this there is enough parallel work without splitting the reduced axis.
constexpr double kFewResults = 2048;

std::vector<Role> roles_with(int rank, const Axes& axes, Role role) {
  std::vector<Role> roles(rank, Role::Parallel);
  for (const int axis : axes) roles[axis] = role;
  return roles;
}

Type reduce_meta(const Node& node) {
  const Value x = node.operands[0];
  invariant(takes(node.get<ScalarOp>("op"), x.dtype()), "a reduction on a dtype that it lacks");
  return {x.dtype(), picked(x.shape(), other_axes(node.get<Axes>("axes"), x.rank()))};
}

void lower_reduce(Lowering& lowering, Value value) {
  const Value x = value.operand(0);
  const auto& axes = value->get<Axes>("axes");
  const Nest nest{.extents = x.shape(),
                  .roles = roles_with(x.rank(), axes, Role::Reduced),
                  .splits = estimate(value.shape(), lowering.program().hints) <= kFewResults};
  const Index index = lowering.open(nest);
  const Index kept = picked(index, other_axes(axes, x.rank()));
  const Expr total = lowering.exprs().reduce(value->get<ScalarOp>("op"), lowering.read(x, index));

  lowering.store(value, kept, total);
}

Type scan_meta(const Node& node) { return node.operands[0]->type; }

void lower_scan(Lowering& lowering, Value value) {
  ExprPool& exprs = lowering.exprs();
  const Index index = lowering.open(
      {value.shape(), roles_with(value.rank(), {value->get<int>("axis")}, Role::Ordered)});
  const Expr x = exprs.cast(lowering.read(value.operand(0), index), serial_dtype(value.dtype()));
  const Expr running = exprs.scan(value->get<ScalarOp>("op"), x, false);
  lowering.store(value, index, exprs.cast(running, value.dtype()));
}

using OptionalDType = std::optional<DType>;

DType total_dtype(Value x, OptionalDType dtype) {
  return dtype.value_or(is_float(x.dtype()) ? x.dtype() : DType::I64);
}

template <ScalarOp Op>
Value total(Value x, const OptionalAxes& axes, bool keep_axes, OptionalDType dtype) {
  x = cast(x, total_dtype(x, dtype));
  return cast(wide_reduce(x, Op, reduced_axes(x, axes), keep_axes), x.dtype());
}

Value mean(Value x, const OptionalAxes& given, bool keep_axes, OptionalDType dtype) {
  const DType result = dtype.value_or(x.dtype());
  if (!is_float(result)) x.graph().reject("needs a float dtype, not {}", name_of(result));
  const Axes axes = reduced_axes(x, given);
  const Value sum = wide_reduce(cast(x, widened(result)), Add, axes, keep_axes);
  return cast(sum / product(picked(x.shape(), axes)), result);
}

template <ScalarOp Op>
Value extreme(Value x, const OptionalAxes& given, bool keep_axes) {
  const Axes axes = reduced_axes(x, given);
  for (const int axis : axes) {
    x.graph().require_at_most(1, x.extent(axis), "needs at least {} element on an axis, not {}");
  }
  return cast(wide_reduce(x, Op, axes, keep_axes), x.dtype());
}

// A NaN, if there is one, is the extreme.
Value attains(Value x, Value extreme) { return eq(x, extreme) | ne(x, x); }

/// The extreme along an axis, or of all elements, and the first position that has it.
template <ScalarOp Op>
Values extreme_and_position(Value x, std::optional<int> given, bool keep_axes) {
  Shape shape = x.shape();
  const Axes axes = reduced_axes(x, given ? OptionalAxes(Axes{*given}) : std::nullopt);
  for (const int axis : axes) shape[axis] = 1;
  if (!keep_axes) shape = picked(shape, other_axes(axes, x.rank()));
  const int axis = given && !axes.empty() ? axes[0] : 0;
  x = given ? at_least_1d(x) : flattened(x);
  const Value best = extreme<Op>(x, Axes{axis}, true);
  const Value places =
      where(attains(x, best), iota(x.graph(), x.shape(), axis), x.extent(axis) - 1);
  return {reshape(best, shape), reshape(reduce(places, Min, {axis}), shape)};
}

/// The extreme so far, and the last position that has it.
template <ScalarOp Op>
Values running_extreme(Value x, int axis) {
  axis = checked_axis(x, axis);
  if (x.rank() == 0) return {x, size_value(x.graph(), 0)};
  const Value best = scan(x, Op, axis);
  return {best, scan(where(attains(x, best), iota(x.graph(), x.shape(), axis), 0), Max, axis)};
}

// Here an empty list does mean no axes, and u8 stays u8.
template <ScalarOp Op>
Value truth(Value x, const OptionalAxes& given, bool keep_axes) {
  const Axes axes = given && given->empty() ? Axes{} : reduced_axes(x, given);
  const Value result = wide_reduce(cast(x, DType::Bool), Op, axes, keep_axes);
  return x.dtype() == DType::U8 ? cast(result, DType::U8) : result;
}

template <ScalarOp Op>
Value cumulative(Value x, int axis, OptionalDType dtype) {
  return scan(cast(x, total_dtype(x, dtype)), Op, checked_axis(x, axis));
}

Value logcumsumexp(Value x, int axis) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return scan(x, LogAddExp, checked_axis(x, axis));
}

}  // namespace

const Primitive kReduce{.name = "reduce", .meta = reduce_meta, .lower = lower_reduce};
const Primitive kScan{.name = "scan", .meta = scan_meta, .lower = lower_scan};

Value reduce(Value x, ScalarOp op, Axes axes) {
  const Shape shape = picked(x.shape(), other_axes(axes, x.rank()));
  std::erase_if(axes, [&](int axis) { return x.extent(axis) == 1; });
  if (axes.empty()) return reshape(x, shape);
  return reshape(x.graph().add(kReduce, {x}, {{"op", on_dtype(op, x.dtype())}, {"axes", axes}}),
                 shape);
}

Value scan(Value x, ScalarOp op, int axis) {
  if (x.rank() == 0 || x.extent(axis) == 1) return x;
  return x.graph().add(kScan, {x}, {{"op", op}, {"axis", axis}});
}

Axes reduced_axes(Value x, const OptionalAxes& given) {
  if (!given) return axes_from(0, x.rank());
  Axes axes = map_each(*given, [&](int axis) { return checked_axis(x, axis); });
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) x.graph().reject("an axis is named twice");
  return axes.empty() || x.rank() == 0 ? axes_from(0, x.rank()) : axes;
}

Value wide_reduce(Value x, ScalarOp op, const Axes& axes, bool keep_axes) {
  const Value reduced = reduce(cast(x, widened(x.dtype())), op, axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  return keep_axes ? reshape(reduced, shape) : reduced;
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
      define("cumsum", cumulative<Add>),
      define("cumprod", cumulative<Mul>),
      define("logcumsumexp", logcumsumexp),
      define("cummax", running_extreme<Max>),
      define("cummin", running_extreme<Min>),
  };
}

}  // namespace serried
