#pragma once

#include <optional>
#include <vector>

#include "primitives/checks.h"

namespace serried {

/// Maps each index of a `domain` to an index of a tensor. Gathers read through a placement and
/// scatters write through it, so each way of indexing is written once for both.
///
/// For example, `x[p]` with x of shape [n, d] and p of shape [m] has the domain [m, d], `follows`
/// {kNoAxis, 1}, and p broadcast to [m, d] as its only positions.
struct Placement {
  Shape domain;
  /// For each axis of the tensor, the axis of the domain whose index it takes, or kNoAxis.
  Axes follows;
  /// For each kNoAxis in `follows`, in order, the in-range positions along that axis of the tensor.
  /// They have the shape of the domain.
  Values positions;

  Axes indexed_axes() const;
  /// Whether an axis of the domain passes straight through to the tensor, with no position varying
  /// along it, like the feature axis in `x[p]`.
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
