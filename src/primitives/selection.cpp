#include "primitives/selection.h"

#include "graph/lowering.h"
#include "primitives/algorithms.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Type compact_meta(const Node& node) { return {DType::I64, {node.get(attr::kCount)}}; }
Type rank_meta(const Node& node) { return {DType::I64, node.operands[0].shape()}; }

/// The mask in a buffer that is contiguous, and that the host cannot change while it is read.
BufferId private_buffer(Lowering& lowering, Value mask, const Origin& origin) {
  if (lowering.is_stored(mask)) {
    const BufferId own = lowering.buffer(mask);
    if (lowering.program().buffers[own].storage == Storage::Temporary) return own;
  }
  const BufferId copy =
      lowering.program().add_buffer({Storage::Temporary, DType::Bool, mask.shape(), origin});
  const Index index = lowering.open({mask.shape()});
  const Expr element = lowering.read(mask, index);
  lowering.stage().stores.push_back({copy, index, element});
  return copy;
}

template <Algorithm Which>
void lower_on_mask(Lowering& lowering, Value value) {
  const BufferId mask = private_buffer(lowering, value.operand(0), value->origin);
  lowering.add_step(AlgorithmCall{
      Which, {mask}, {lowering.buffer(value)}, value->origin, value->get(attr::kCount)});
}

}  // namespace

const Primitive kCompact{
    .name = "compact", .meta = compact_meta, .lower = lower_on_mask<Algorithm::Compact>};
const Primitive kRankInMask{
    .name = "rank", .meta = rank_meta, .lower = lower_on_mask<Algorithm::Rank>};

Selection::Selection(Value mask)
    : Selection(mask, measured(reduce(cast(mask, DType::I64), Add, {0}),
                               estimate(mask.shape(), mask.graph().hints) / 2, mask.extent(0))) {}

std::optional<Selection> Selection::from_placement(const Placement& placement, const Shape& shape) {
  if (placement.positions.size() != 1) return std::nullopt;
  const auto [core, axes] = as_arranged(placement.positions[0]);
  // The positions must vary along the indexed axis alone, and the mask must cover that whole axis.
  const bool fits = core.is(kCompact) && placement.domain.size() == shape.size() &&
                    axes == placement.indexed_axes() &&
                    core.operand(0).extent(0) == shape[axes[0]] &&
                    core.extent(0) == placement.domain[axes[0]];
  return fits ? std::optional(Selection(core.operand(0), core.extent(0))) : std::nullopt;
}

Value Selection::positions() const {
  return mask_.graph().add(kCompact, {mask_}, {attr::kCount(count_)});
}

Value Selection::ranks() const {
  return mask_.graph().add(kRankInMask, {mask_}, {attr::kCount(count_)});
}

Value Selection::spread(Value x, int axis) const {
  const Shape domain = with_replaced(x.shape(), axis, mask_.extent(0));
  const Value selected = arrange(mask_, {axis}, domain);
  if (const auto [core, axes] = as_arranged(x); !contains(axes, axis)) {
    return where(selected, arrange(core, axes, domain), Scalar::of_integer(0, x.dtype()));
  }
  const Axes follows = with_replaced(axes_from(0, x.rank()), axis, kNoAxis);
  return gather_where(selected, x, {domain, follows, {arrange(ranks(), {axis}, domain)}}, true);
}

Values nonzero_coordinates(Value x) {
  const Value positions = Selection(flattened(cast(x, DType::Bool))).positions();
  return map_each(axes_from(0, x.rank()), [&](int axis) {
    const Value quotient = binary(Div, positions, product(from_nth(x.shape(), axis + 1)));
    return axis == 0 ? quotient : binary(Rem, quotient, x.extent(axis));
  });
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

}  // namespace serried
