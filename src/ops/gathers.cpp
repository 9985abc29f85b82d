#include "ops/gathers.h"

#include "ops/creation.h"
#include "ops/lowering.h"
#include "ops/registry.h"
#include "ops/scatters.h"
#include "ops/selection.h"
#include "ops/views.h"

namespace serried {
namespace {

Type gather_meta(const Node& node) { return {node.operands[0].dtype(), node.operands[1].shape()}; }

Expr gather_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const Expr valid = lowering.read(value.operand(1), index, guard);
  const Expr gathered = lowering.read(value.operand(0), placed_index(lowering, value, index, guard),
                                      exprs.apply(ScalarOp::And, {guard, valid}));
  if (gathered->kind == ExprKind::Load && gathered->guard() == valid) return gathered;
  return exprs.apply(ScalarOp::Select,
                     {valid, gathered, exprs.constant(Scalar::of_integer(0, value.dtype()))});
}

Value gather_derivative(Value result, int /*operand*/, Value cotangent) {
  const Value x = result.operand(0);
  const Value valid = result.operand(1);
  Placement placement{result.shape(), result->get<Axes>("follows"), from_nth(result->operands, 2)};
  const Value terms = cast(cotangent, widened(x.dtype()));
  if (as_constant(valid) == Scalar::of_bool(true))
    return scatter(terms, placement, x.shape(), ScalarOp::Add);
  // What was written back through a mask is selected again.
  if (const auto [core, axes] = as_arranged(placement.positions[0]); core.is(kRank)) {
    const Value positions = arrange(Selection(core.operand(0)).positions(), axes, x.shape());
    return gather(cotangent, {x.shape(), placement.follows, {positions}});
  }
  for (Value& position : placement.positions) position = where(valid, position, 0);
  return scatter_where(valid, terms, placement, x.shape(), ScalarOp::Add);
}

Value index_select(Value x, int axis, Value index) {
  const Value source = at_least_1d(x);
  const Value selected =
      gather(source, along_axis(source.shape(), checked_axis(x, axis), index, Negative::Refused));
  return x.rank() == 0 ? reshape(selected, {}) : selected;
}

Value gather_along(Value x, int axis, Value index) {
  x = at_least_1d(x);
  return reshape(
      gather(x, elementwise_along_axis(x.shape(), checked_axis(x, axis), at_least_1d(index))),
      index.shape());
}

Value index(Value x, const std::vector<std::optional<Value>>& indices) {
  const WithoutMasks plain(x, indices);
  return gather(plain.x, advanced(x.graph(), plain.x.shape(), plain.indices));
}

Value embedding(Value table, Value ids) {
  if (table.rank() != 2) table.graph().reject("the table must be a matrix");
  return gather(table,
                rows_at(table.shape(), checked_position(ids, table.extent(0), Negative::Refused)));
}

Value flip(Value x, const Axes& axes) {
  if (x.rank() == 0) return x;
  for (int axis : axes) {
    axis = checked_axis(x, axis);
    const Value mirrored = (x.extent(axis) - 1) - iota(x.graph(), x.shape(), axis);
    x = gather(x, {x.shape(), with_replaced(axes_from(0, x.rank()), axis, kNoAxis), {mirrored}});
  }
  return x;
}

}  // namespace

const Primitive kGather{.name = "gather",
                        .meta = gather_meta,
                        .formula = gather_formula,
                        .derivative = gather_derivative};

Index placed_index(Lowering& lowering, Value value, const Index& index, Expr guard) {
  const auto& follows = value->get<Axes>("follows");
  auto position = value->operands.end() - std::ranges::count(follows, kNoAxis);
  return map_each(follows, [&](int axis) {
    return axis == kNoAxis ? lowering.read(*position++, index, guard) : index[axis];
  });
}

Value gather(Value x, const Placement& placement) {
  return gather_where(constant(x.graph(), Scalar::of_bool(true)), x, placement);
}

Value gather_where(Value valid, Value x, const Placement& placement, bool distinct) {
  const Shape& domain = placement.domain;
  valid = expand(valid, domain);
  if (const Value core = as_arranged(x).core; core.rank() == 0) {
    return where(valid, core, Scalar::of_integer(0, x.dtype()));
  }
  return x.graph().add(kGather, concatenated({x, valid}, placement.positions),
                       {{"follows", placement.follows}, {"distinct", distinct}});
}

Placement rows_at(const Shape& shape, Value positions) {
  const Shape domain = concatenated(positions.shape(), from_nth(shape, 1));
  return {domain,
          concatenated({kNoAxis}, axes_from(positions.rank(), count_of(shape) - 1)),
          {arrange(positions, axes_from(0, positions.rank()), domain)}};
}

std::vector<Operator> gather_operators() {
  return {
      define("index_select", index_select), define("gather", gather_along), define("index", index),
      define("embedding", embedding),       define("flip", flip),
  };
}

}  // namespace serried
