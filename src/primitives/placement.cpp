#include "primitives/placement.h"

#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {

Axes Placement::indexed_axes() const {
  Axes axes = axes_from(0, count_of(follows));
  std::erase_if(axes, [&](int axis) { return follows[axis] != kNoAxis; });
  return axes;
}

bool Placement::is_feature(int domain_axis) const {
  return contains(follows, domain_axis) && std::ranges::none_of(positions, [&](Value position) {
           return as_arranged(position).varies_along(domain_axis);
         });
}

Placement along_axis(const Shape& shape, int axis, Value index, Negative negative) {
  if (index.rank() > 1)
    index.graph().reject("the index must be a vector, not of rank {}", index.rank());
  const Value position = checked_position(at_least_1d(index), shape[axis], negative);
  const Shape domain = with_replaced(shape, axis, position.extent(0));
  return {domain,
          with_replaced(axes_from(0, count_of(shape)), axis, kNoAxis),
          {arrange(position, {axis}, domain)}};
}

Placement elementwise_along_axis(const Shape& shape, int axis, Value index) {
  Graph& graph = index.graph();
  if (index.rank() != count_of(shape)) {
    graph.reject("the index has rank {}, but the tensor has rank {}", index.rank(), shape.size());
  }
  Placement placement{index.shape(), Axes(shape.size(), kNoAxis), {}};
  for (int other = 0; other < index.rank(); ++other) {
    if (other == axis) {
      placement.positions.push_back(checked_position(index, shape[axis], Negative::Refused));
    } else if (index.extent(other) == shape[other]) {
      placement.follows[other] = other;
    } else {
      // The index may be smaller than the tensor on this axis, and then addresses a prefix of it.
      graph.require_at_most(index.extent(other), shape[other],
                            "the index has size {} where the tensor has only {}");
      placement.positions.push_back(iota(graph, index.shape(), other));
    }
  }
  return placement;
}

Placement advanced(Graph& graph, const Shape& shape, std::vector<std::optional<Value>> indices) {
  const int rank = count_of(shape);
  if (count_of(indices) > rank)
    graph.reject("{} indices are too many for rank {}", indices.size(), rank);
  Axes indexed;
  Values given;
  for (int axis = 0; axis < count_of(indices); ++axis) {
    if (const auto& index = indices[axis]) {
      indexed.push_back(axis);
      given.push_back(*index);
    }
  }
  if (given.empty()) graph.reject("needs at least one index");

  // As in NumPy, the broadcast axes of the indices replace the indexed axes if those are adjacent,
  // and otherwise come first in the result.
  const Shape common = broadcast_shape(given);
  const int first = indexed.back() - indexed.front() + 1 == count_of(indexed) ? indexed.front() : 0;
  const Axes whole = other_axes(indexed, rank);
  Placement placement{picked(shape, whole), Axes(rank, kNoAxis), {}};
  placement.domain.insert(placement.domain.begin() + first, common.begin(), common.end());
  for (int i = 0; i < count_of(whole); ++i) {
    placement.follows[whole[i]] = i < first ? i : i + count_of(common);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const Value position =
        checked_position(expand(given[i], common), shape[indexed[i]], Negative::Wraps);
    placement.positions.push_back(
        arrange(position, axes_from(first, count_of(common)), placement.domain));
  }
  return placement;
}

}  // namespace serried
