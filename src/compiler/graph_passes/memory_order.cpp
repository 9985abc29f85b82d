#include "compiler/graph_passes/memory_order.h"

#include <ranges>

#include "cost/model.h"
#include "primitives/boundary.h"
#include "primitives/checks.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/scans.h"
#include "primitives/scatters.h"
#include "primitives/views.h"
#include "primitives/windows.h"

namespace serried {
namespace {

Axes moving_axes(const std::vector<double>& strides) {
  Axes axes = axes_from(0, count_of(strides));
  std::erase_if(axes, [&](int axis) { return strides[axis] == 0; });
  return axes;
}

Axes slowest_first(const std::vector<double>& strides) {
  Axes axes = moving_axes(strides);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return strides[axis]; });
  return axes;
}

/// The strides of `value`, if the axes in `order` were stored without gaps.
std::vector<double> packed(Value value, const Axes& order) {
  std::vector<double> strides(value.rank());
  double stride = 1;
  for (const int axis : std::views::reverse(order)) {
    if (value.extent(axis) == 1) continue;
    strides[axis] = stride;
    // A size that is 1 only in the example must not tie its axis with the next.
    stride *= std::max(2.0, estimate(value.extent(axis), value.graph().hints));
  }
  return strides;
}

}  // namespace

MemoryOrder::MemoryOrder(const Graph& graph) : graph_(graph), strides_(graph.size()) {
  for (const Value value : graph.live_values()) {
    if (value->type.kind == Kind::Tensor)
      strides_[value->id] = packed(value, slowest_first(strides_of(value)));
  }
}

Axes MemoryOrder::order_of(Value value) const {
  const Axes places = moving_axes(strides_[value->id]);
  const Axes sorted = slowest_first(strides_[value->id]);
  Axes order = axes_from(0, value.rank());
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

bool MemoryOrder::is_transposed(Value value) const {
  const Axes places = moving_axes(strides_[value->id]);
  return !places.empty() && places.back() != slowest_first(strides_[value->id]).back();
}

bool MemoryOrder::picks_many_columns(Value gather) const {
  const Value table = gather.operand(0);
  const Axes& follows = gather->get(attr::kFollows);
  const auto count = [&](const Shape& shape) { return estimate(shape, graph_.hints); };
  // Positions that need no check, such as those of a flip, mostly move through memory in order.
  return is_transposed(table) && order_of(table).back() == 0 && follows[0] == kNoAxis &&
         as_arranged(gather.operand(2)).core.is(kCheckedPosition) && follows.back() != kNoAxis &&
         is_wide(count({table.shape().back()})) &&
         2 * count(gather.shape()) >= count(table.shape());
}

MemoryOrder::Strides MemoryOrder::strides_of(Value value) const {
  const Axes all = axes_from(0, value.rank());
  if (is_owned_by_host(value)) {
    const Axes order = example_of(value).order;
    return packed(value, order.empty() ? all : order);
  }
  if (value->operands.empty()) return Strides(value.rank());
  const Value x = value.operand(0);
  const Strides& given = strides_[x->id];
  if (value.is(kArrange)) {
    const Axes& axes = value->get(attr::kAxes);
    return map_each(
        all, [&](int axis) { return contains(axes, axis) ? given[place_of(axis, axes)] : 0; });
  }
  if (value.is(kReshape)) return of_reshape(value);
  if (value.is(kUnfold)) return concatenated(given, {given[value->get(attr::kAxis)]});
  if (value.is(kSlice) || value.is(kScan) || value.is(kCheckedPosition)) return given;
  if (value.is(kMap) || value.is(kEmbed)) return of_largest(value->operands);
  if (value.is(kConcat)) return of_concat(value);
  if (value.is(kReduce)) return picked(given, other_axes(value->get(attr::kAxes), x.rank()));
  if (value.is(kGather)) return of_gather(value);
  return value.is(kScatter) ? of_scatter(value) : packed(value, all);
}

// Of equally large operands the first decides, as it decides the strides of PyTorch's result.
MemoryOrder::Strides MemoryOrder::of_largest(const Values& operands) const {
  const auto values_read = [&](Value x) {
    return estimate(picked(x.shape(), moving_axes(strides_[x->id])), graph_.hints);
  };
  return strides_[std::ranges::max(operands, {}, values_read)->id];
}

// Pieces that read no memory, such as zeros, have no order to follow. If they are most of the
// result, the order in which it is usually wanted matters more than that of the others.
MemoryOrder::Strides MemoryOrder::of_concat(Value concat) const {
  double filled = 0;
  for (const Value piece : concat->operands)
    filled += moving_axes(strides_[piece->id]).empty() ? estimate(piece.shape(), graph_.hints) : 0;
  return 2 * filled > estimate(concat.shape(), graph_.hints)
             ? packed(concat, axes_from(0, concat.rank()))
             : of_largest(concat->operands);
}

// Each axis of the result starts within some axis of the operand, and takes its stride from there.
MemoryOrder::Strides MemoryOrder::of_reshape(Value reshape) const {
  const Value x = reshape.operand(0);
  Strides strides(reshape.rank());
  int from = x.rank() - 1;
  double covered = 1;  // of the operand's axis `from`, by the later axes of the result
  for (int axis = reshape.rank() - 1; axis >= 0 && from >= 0; --axis) {
    for (; from > 0 && covered >= estimate(x.extent(from), graph_.hints); --from)
      covered /= estimate(x.extent(from), graph_.hints);
    strides[axis] = strides_[x->id][from] * covered;
    covered *= estimate(reshape.extent(axis), graph_.hints);
  }
  return strides;
}

// A small table stays in cache whatever its order, and several positions that each vary along
// several axes may lead anywhere.
MemoryOrder::Strides MemoryOrder::of_gather(Value gather) const {
  const Value table = gather.operand(0);
  const Axes& follows = gather->get(attr::kFollows);
  const Values positions = from_nth(gather->operands, 2);
  Strides row_major = packed(gather, axes_from(0, gather.rank()));
  if (picks_many_columns(gather) ||
      16 * estimate(table.shape(), graph_.hints) < estimate(gather.shape(), graph_.hints))
    return row_major;
  Strides strides(gather.rank());
  auto position = positions.begin();
  for (int axis = 0; axis < table.rank(); ++axis) {
    Axes moved = follows[axis] == kNoAxis ? as_arranged(*position++).axes : Axes{follows[axis]};
    std::erase(moved, kNoAxis);
    if (moved.size() > 1 && positions.size() > 1) return row_major;
    for (const int own : moved) {
      if (own == follows[axis] || !contains(follows, own)) strides[own] = strides_[table->id][axis];
    }
  }
  return strides;
}

// The indexed axes of the result take the place of the fastest axis that the index runs along.
MemoryOrder::Strides MemoryOrder::of_scatter(Value scatter) const {
  const Strides& given = strides_[scatter.operand(0)->id];
  const Axes& follows = scatter->get(attr::kFollows);
  Axes listed = slowest_first(given);
  std::erase_if(listed, [&](int axis) { return contains(follows, axis); });
  if (listed.empty()) return packed(scatter, axes_from(0, scatter.rank()));
  return map_each(follows, [&](int axis) { return given[axis == kNoAxis ? listed.back() : axis]; });
}

}  // namespace serried
