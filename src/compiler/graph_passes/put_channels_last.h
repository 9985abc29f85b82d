#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Computes features of the shape [rows, channels, components] as [rows, components, channels],
/// where the components are few. Vectors then run along the channels, and are full.
///
///   before:  y[e, u, k] = x[source[e], u, k] * w[e, u]
///   after:   y[e, k, u] = t[source[e], k, u] * w[e, u]     t is a transposed copy of x
///
/// The order starts at a gather of such rows, and at a view that puts short axes after a wide one
/// that is last in memory. It passes from operands to results, until it meets a large operand that
/// lies the other way.
///
/// Must run before `follow_memory`, which keeps this order, as it then follows memory.
std::unique_ptr<Graph> put_channels_last(const Graph& graph);

}  // namespace serried
