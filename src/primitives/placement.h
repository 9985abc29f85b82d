#pragma once

#include <optional>
#include <vector>

#include "primitives/checks.h"

namespace serried {

/// Sends each index of a `domain` to an index of a tensor. Gathers read through a placement and
/// scatters write through it, so each way of indexing is written once for both.
struct Placement {
  Shape domain;
  /// For each axis of the tensor, the axis of the domain that it follows, or kNoAxis.
  Axes follows;
  /// For each axis that follows none, in order, its safe positions, in the shape of the domain.
  Values positions;

  Axes indexed_axes() const;
  /// Whether an axis of the domain is followed, and no position varies along it.
  bool is_feature(int domain_axis) const;
};

/// A vector of positions along one axis, as in index_select and index_add.
Placement along_axis(const Shape& shape, int axis, Value index, Negative negative);

/// A position along one axis for each element, as in gather and scatter.
Placement elementwise_along_axis(const Shape& shape, int axis, Value index);

/// NumPy's advanced indexing: index tensors broadcast together, and a missing one takes a whole
/// axis.
Placement advanced(Graph& graph, const Shape& shape, std::vector<std::optional<Value>> indices);

}  // namespace serried
