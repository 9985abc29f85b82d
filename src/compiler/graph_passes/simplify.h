#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Unifies the sizes, partitions and measurements that tracing has found to be equal, because loops
/// can be fused only if they run over the very same size or partition. Also removes the marker
/// nodes of differentiation.
///
///   before:  require s0 == s1;  x: f32[s0], y: f32[s1];  z = add(x, detached(y))
///   after:                      x: f32[s0], y: f32[s0];  z = add(x, y)
///
/// Must run after all differentiation, and before every other pass on the library's graphs.
/// Requirements that involve only the `given` symbols are assumed to hold and are dropped, so the
/// caller must check those. All others are kept.
std::unique_ptr<Graph> simplify(const Graph& graph, const std::set<SymbolId>& given);

}  // namespace serried
