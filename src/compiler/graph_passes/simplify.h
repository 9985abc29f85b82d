#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Gives one name to the sizes, partitions and measurements that tracing has found to be equal, as
/// only then can loops over them be shared. Also removes the marks that differentiation leaves.
///
///   before:  require s0 == s1;  x: f32[s0], y: f32[s1];  z = add(x, detached(y))
///   after:                      x: f32[s0], y: f32[s0];  z = add(x, y)
///
/// Needs differentiation to be over, and runs before all other passes on the library's graphs.
/// Requirements on the `given` symbols alone are assumed, so the caller must check those. All
/// others are kept.
std::unique_ptr<Graph> simplify(const Graph& graph, const std::set<SymbolId>& given);

}  // namespace serried
