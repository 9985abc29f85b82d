#pragma once

#include <optional>

#include "graph/graph.h"

namespace serried {

/// Where each of `axes` is, once the axes are in `order`.
Axes places_in(const Axes& order, const Axes& axes);

/// Computes `old` with the axes of its loops in `order`, and gives a view of that in the old order.
/// `operands` are in the new order already, but for the table of a gather. Axis 0 must stay first
/// in a loop over rows. The result of a scatter gets `result_order`.
Value reordered(Value old, const Values& operands, const Axes& order, Axes result_order = {});

}  // namespace serried
