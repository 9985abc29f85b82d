#include "compiler/graph_passes/put_channels_last.h"

#include "compiler/graph_passes/memory_order.h"
#include "compiler/graph_passes/reordering.h"
#include "cost/effort.h"
#include "cost/model.h"
#include "cost/products.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/updates.h"
#include "primitives/views.h"

namespace serried {
namespace {

double size_of(Value x, const Shape& shape) { return estimate(shape, x.graph().hints); }
double elements_of(Value x) { return size_of(x, x.shape()); }

Axes axes_after(int channels, Value x) {
  Axes later = axes_from(channels + 1, x.rank() - channels - 1);
  std::erase_if(later, [&](int axis) { return x.extent(axis) == 1; });
  return later;
}

Axes with_last(int channels, int rank) {
  return concatenated(other_axes({channels}, rank), {channels});
}

/// Whether the axis is wide, and only short ones follow it.
bool has_components_after(int channels, Value x) {
  const Axes later = axes_after(channels, x);
  const auto is_short = [&](int axis) { return is_short_level(size_of(x, {x.extent(axis)})); };
  return channels > 0 && is_wide(size_of(x, {x.extent(channels)})) && !later.empty() &&
         std::ranges::all_of(later, is_short);
}

bool wastes_lanes(int channels, Value x) {
  return has_components_after(channels, x) &&
         !fills_vectors(size_of(x, {x.extent(axes_after(channels, x).back())}));
}

/// The axis of `x` that is the last of its core.
int fastest_axis(Value x) {
  Axes axes = as_arranged(x).axes;
  std::erase(axes, kNoAxis);
  return axes.empty() ? kNoAxis : axes.back();
}

/// Whether `x` varies along the channels and along a later axis.
bool spans(int channels, Value x) {
  const Arranged arranged = as_arranged(x);
  return arranged.varies_along(channels) &&
         std::ranges::any_of(axes_after(channels, x),
                             [&](int axis) { return arranged.varies_along(axis); });
}

class Mover {
 public:
  explicit Mover(const Graph& graph) : memory_(graph) {}

  std::optional<Value> operator()(Copier& copy, Value old) {
    const Values operands = copy(old->operands);
    if (old.is(kArrange)) return arrange(operands[0], old->get(attr::kAxes), old.shape());
    const std::optional<Value> moved =
        old.is(kGather) ? moved_gather(old, operands) : moved_node(old, operands);
    if (moved) moved_.insert(as_arranged(*moved).core->id);
    return moved;
  }

 private:
  /// The axis of channels, if `x` has one that is last in memory but not in its shape.
  std::optional<int> channels_of(Value x, Value old) const {
    const int axis = x.is(kArrange) ? fastest_axis(x) : kNoAxis;
    if (axis <= 0 || axes_after(axis, x).empty()) return std::nullopt;
    if (moved_.contains(x.operand(0)->id) && is_wide(size_of(x, {x.extent(axis)}))) return axis;
    const bool starts = spans(axis, x) ? has_components_after(axis, x) : wastes_lanes(axis, x);
    return starts && !memory_.is_transposed(as_arranged(old).core) ? std::optional(axis)
                                                                   : std::nullopt;
  }

  /// `x` with the channels last, unless its loads would then be apart. A small one is copied.
  static std::optional<Value> turned(Value x, int channels, int depth = effort::kDeepestView) {
    const Value view = permute(x, with_last(channels, x.rank()));
    if (!spans(channels, x) || fastest_axis(x) == channels) return view;
    const auto [core, axes] = as_arranged(view);
    if (pays_to_transpose(elements_of(core), elements_of(x))) {
      Axes kept = axes;
      std::erase(kept, kNoAxis);
      std::ranges::sort(kept);
      return arrange(copied(restricted(view, kept)), kept, view.shape());
    }
    if (!x.is(kMap) || depth == 0) return std::nullopt;
    Values operands;
    for (const Value operand : x->operands) {
      const std::optional<Value> own = turned(operand, channels, depth - 1);
      if (!own) return std::nullopt;
      operands.push_back(*own);
    }
    return remapped(x, operands);
  }

  std::optional<Value> moved_node(Value old, Values operands) const {
    const bool is_free = old.is(kMap) || old.is(kReduce) || old.is(kContract) || old.is(kSlice) ||
                         old.is(kSegmentReduce) || old.is(kConcat) || old.is(kEmbed);
    if (!is_free) return std::nullopt;
    const int tensors = count_of(operands) - (operands.back().is(kPartition) ? 1 : 0);
    std::optional<int> channels;
    for (int i = 0; i < tensors && !channels; ++i)
      channels = channels_of(operands[i], old.operand(i));
    // A tile finds its own way through the factors, so only the order of its results matters.
    if (!channels || (is_tiled_product(old) && contains(old->get(attr::kAxes), *channels)))
      return std::nullopt;
    for (Value& operand : std::span(operands).first(tensors)) {
      const std::optional<Value> own = turned(operand, *channels);
      if (!own) return std::nullopt;
      operand = *own;
    }
    return reordered(old, operands, with_last(*channels, operands[0].rank()));
  }

  std::optional<Value> moved_gather(Value old, Values operands) const {
    const Value table = operands[0];
    if (!gathers_rows(old)) return std::nullopt;
    std::optional<int> channels = channels_of(table, old.operand(0));
    const bool is_copied = !channels || !spans(*channels, table);
    if (is_copied && !pays_to_transpose(elements_of(table), elements_of(old))) return std::nullopt;
    for (int axis = old.rank() - 1; axis > 0 && !channels; --axis) {
      if (wastes_lanes(axis, old)) channels = axis;
    }
    if (!channels) return std::nullopt;
    const Axes order = with_last(*channels, old.rank());
    for (Value& operand : operands) operand = permute(operand, order);
    if (is_copied) operands[0] = copied(operands[0]);
    return arrange(table.graph().add(kGather, operands, old->attributes), order, old.shape());
  }

  MemoryOrder memory_;
  std::set<int> moved_;  // the new nodes that have their channels last
};

}  // namespace

std::unique_ptr<Graph> put_channels_last(const Graph& graph) {
  return rewritten(graph, Mover(graph));
}

}  // namespace serried
