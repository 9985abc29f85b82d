#include "primitives/gathers.h"

#include "graph/lowering.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/scatters.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type gather_meta(const Node& node) { return {node.operands[0].dtype(), node.operands[1].shape()}; }

Expr gather_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const Expr valid = lowering.read(value.operand(1), index, guard);
  const Expr gathered = lowering.read(value.operand(0), placed_index(lowering, value, index, guard),
                                      exprs.apply(ScalarOp::And, {guard, valid}));
  // A load already gives zero where its guard fails, so it needs no select.
  if (gathered->kind == ExprKind::Load && gathered->guard() == valid) return gathered;
  return exprs.apply(ScalarOp::Select,
                     {valid, gathered, exprs.constant(Scalar::of_integer(0, value.dtype()))});
}

Value gather_derivative(Value result, int /*operand*/, Value cotangent) {
  const Value x = result.operand(0);
  const Value valid = result.operand(1);
  Placement placement{result.shape(), result->get(attr::kFollows), from_nth(result->operands, 2)};
  const Value terms = cast(cotangent, widened(x.dtype()));
  if (as_constant(valid) == Scalar::of_bool(true))
    return scatter(terms, placement, x.shape(), ScalarOp::Add);
  // A gather by ranks puts selected entries back under their mask (`Selection::spread`). Its
  // transpose is a gather of the selected positions, so no scatter is needed.
  if (const auto [core, axes] = as_arranged(placement.positions[0]); core.is(kRankInMask)) {
    const Value positions = arrange(Selection(core.operand(0)).positions(), axes, x.shape());
    return gather(cotangent, {x.shape(), placement.follows, {positions}});
  }
  for (Value& position : placement.positions) position = where(valid, position, 0);
  return scatter_where(valid, terms, placement, x.shape(), ScalarOp::Add);
}

}  // namespace

const Primitive kGather{.name = "gather",
                        .meta = gather_meta,
                        .formula = gather_formula,
                        .derivative = gather_derivative};

Index placed_index(Lowering& lowering, Value value, const Index& index, Expr guard) {
  const auto& follows = value->get(attr::kFollows);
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
                       {attr::kFollows(placement.follows), attr::kDistinct(distinct)});
}

bool gathers_rows(Value x) {
  if (!x.is(kGather) || x.rank() < 2) return false;
  const auto is_of_rows = [](Value operand) {
    return std::ranges::all_of(as_arranged(operand).axes, [](int axis) { return axis <= 0; });
  };
  return x->get(attr::kFollows) == concatenated({kNoAxis}, axes_from(1, x.rank() - 1)) &&
         from_nth(x.shape(), 1) == from_nth(x.operand(0).shape(), 1) &&
         std::ranges::all_of(from_nth(x->operands, 1), is_of_rows);
}

Placement rows_at(const Shape& shape, Value positions) {
  const Shape domain = concatenated(positions.shape(), from_nth(shape, 1));
  return {domain,
          concatenated({kNoAxis}, axes_from(positions.rank(), count_of(shape) - 1)),
          {arrange(positions, axes_from(0, positions.rank()), domain)}};
}

}  // namespace serried
