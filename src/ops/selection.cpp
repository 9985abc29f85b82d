#include "ops/selection.h"

#include "ops/algorithms.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gathers.h"
#include "ops/joining.h"
#include "ops/lowering.h"
#include "ops/reductions.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Type compact_meta(const Node& node) { return {DType::I64, {node.get<Size>("count")}}; }
Type rank_meta(const Node& node) { return {DType::I64, node.operands[0].shape()}; }

// The algorithms get a copy, which is dense and cannot change under them.
template <Algorithm Which>
void lower_on_mask(Lowering& lowering, Value value) {
  const Value mask = value.operand(0);
  const BufferId copy =
      lowering.program().add_buffer({Home::Temporary, DType::Bool, mask.shape(), value->origin});
  const Index index = lowering.open({mask.shape()});
  const Expr element = lowering.read(mask, index);
  lowering.stage().stores.push_back({copy, index, element});
  lowering.add_step(AlgorithmCall{
      Which, {copy}, {lowering.buffer(value)}, value->origin, value->get<Size>("count")});
}

Value as_mask(Value mask) {
  if (mask.dtype() != DType::Bool)
    mask.graph().reject("the mask must be bool, not {}", name_of(mask.dtype()));
  return mask;
}

Value nonzero(Value x) {
  const Selection selection(flattened(cast(x, DType::Bool)));
  if (x.rank() == 0) return expand(size_value(x.graph(), 0), {selection.count(), 0});
  const Values columns = map_each(axes_from(0, x.rank()), [&](int axis) {
    const Value quotient =
        binary(Div, selection.positions(), product(from_nth(x.shape(), axis + 1)));
    return unsqueeze(axis == 0 ? quotient : binary(Rem, quotient, x.extent(axis)), 1);
  });
  return concat(columns, 1);
}

Value masked_select(Value x, Value mask) {
  const Shape shape = broadcast_shape({x, as_mask(mask)});
  const Value flat = flattened(expand(x, shape));
  return gather(flat, rows_at(flat.shape(), Selection(flattened(expand(mask, shape))).positions()));
}

Value masked_scatter(Value base, Value mask, Value source) {
  const Shape shape = broadcast_shape({base, as_mask(mask)});
  const Selection selection(flattened(expand(mask, shape)));
  base.graph().require_at_most(selection.count(), product(source.shape()),
                               "the mask selects {} elements, but the source has only {}");
  const Value used = slice(flattened(source), 0, 0, selection.count());
  return where(mask, reshape(selection.spread(used, 0), shape), base);
}

Value masked_scatter_backward(Value gradient, Value mask, const Shape& source_shape) {
  const Value none = zeros(gradient.graph(), {product(source_shape)}, gradient.dtype());
  return reshape(embed(none, masked_select(gradient, mask), 0, 0), source_shape);
}

}  // namespace

const Primitive kCompact{
    .name = "compact", .meta = compact_meta, .lower = lower_on_mask<Algorithm::Compact>};
const Primitive kRank{.name = "rank", .meta = rank_meta, .lower = lower_on_mask<Algorithm::Rank>};

Selection::Selection(Value mask)
    : Selection(mask, measured(reduce(cast(mask, DType::I64), Add, {0}),
                               estimate(mask.shape(), mask.graph().hints) / 2, mask.extent(0))) {}

std::optional<Selection> Selection::behind(const Placement& placement, const Shape& shape) {
  if (placement.positions.size() != 1) return std::nullopt;
  const auto [core, axes] = as_arranged(placement.positions[0]);
  // The axis of the positions must be the only one that the tensor does not follow.
  const bool fits = core.is(kCompact) && placement.domain.size() == shape.size() &&
                    axes == placement.indexed_axes() &&
                    core.operand(0).extent(0) == shape[axes[0]] &&
                    core.extent(0) == placement.domain[axes[0]];
  return fits ? std::optional(Selection(core.operand(0), core.extent(0))) : std::nullopt;
}

Value Selection::positions() const {
  return mask_.graph().add(kCompact, {mask_}, {{"count", count_}});
}

Value Selection::ranks() const { return mask_.graph().add(kRank, {mask_}, {{"count", count_}}); }

Value Selection::spread(Value x, int axis) const {
  const Shape domain = with_replaced(x.shape(), axis, mask_.extent(0));
  const Value selected = arrange(mask_, {axis}, domain);
  if (const auto [core, axes] = as_arranged(x); !contains(axes, axis)) {
    return where(selected, arrange(core, axes, domain), Scalar::of_integer(0, x.dtype()));
  }
  const Axes follows = with_replaced(axes_from(0, x.rank()), axis, kNoAxis);
  return gather_where(selected, x, {domain, follows, {arrange(ranks(), {axis}, domain)}}, true);
}

WithoutMasks::WithoutMasks(Value indexed, const std::vector<std::optional<Value>>& given)
    : x(indexed) {
  for (const auto& index : given) {
    if (!index || (index->dtype() != DType::Bool && index->dtype() != DType::U8)) {
      indices.push_back(index);
      continue;
    }
    const int first = count_of(indices);
    if (first + index->rank() > x.rank())
      x.graph().reject("a mask has more axes than are left to index");
    for (int axis = 0; axis < index->rank(); ++axis) {
      x.graph().require_equal(index->extent(axis), x.extent(first + axis),
                              "the mask has size {} where the tensor has {}");
    }
    const Size merged = product(first_n(from_nth(x.shape(), first), index->rank()));
    x = reshape(x, concatenated(concatenated(first_n(x.shape(), first), {merged}),
                                from_nth(x.shape(), first + index->rank())));
    indices.emplace_back(Selection(reshape(cast(*index, DType::Bool), {merged})).positions());
  }
}

std::vector<Operator> selection_operators() {
  return {
      define("nonzero", nonzero),
      define("masked_select", masked_select),
      define("masked_scatter", masked_scatter),
      define("masked_scatter_backward", masked_scatter_backward),
  };
}

}  // namespace serried
