#include "compiler/graph_passes/reordering.h"

#include "primitives/checks.h"
#include "primitives/contractions.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/views.h"

namespace serried {

Axes places_in(const Axes& order, const Axes& axes) {
  return map_each(axes,
                  [&](int axis) { return axis == kNoAxis ? kNoAxis : place_of(axis, order); });
}

Value reordered(Value old, const Values& operands, const Axes& order, Axes result_order) {
  Graph& graph = operands[0].graph();
  Attributes attributes = old->attributes;
  if (old.is(kCheck)) return graph.add(kCheck, operands, attributes);
  const auto change = [&](auto key, const auto& value) {
    attributes[key.name] = key(value).second;
  };
  Axes result = order;  // for each axis of the new node, that of the old one
  if (old.is(kReduce) || old.is(kContract)) {
    Axes kept = other_axes(old->get(attr::kAxes), count_of(order));
    change(attr::kAxes, other_axes(places_in(order, kept), count_of(order)));
    if (old.is(kContract) && Contraction(old).sums_rows()) kept.insert(kept.begin(), 0);
    std::erase_if(result, [&](int axis) { return !contains(kept, axis); });
    result = places_in(kept, result);
  } else if (old.is(kScatter)) {
    // The positions are listed in the order of the indexed axes, which therefore stays.
    const Axes& follows = old->get(attr::kFollows);
    Axes indexed = placement_of(old).indexed_axes();
    result = std::move(result_order);
    auto next = indexed.begin();
    for (int& axis : result) axis = follows[axis] == kNoAxis ? *next++ : axis;
    change(attr::kFollows, places_in(order, picked(follows, result)));
    change(attr::kShape, picked(old.shape(), result));
  } else if (old.is(kGather)) {
    change(attr::kFollows, places_in(order, old->get(attr::kFollows)));
  } else if (attributes.contains(attr::kAxis.name)) {
    change(attr::kAxis, place_of(old->get(attr::kAxis), order));
  }
  return arrange(graph.add(*old->primitive, operands, attributes), result, old.shape());
}

}  // namespace serried
