#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Gives one name to what tracing has found to be equal: sizes, partitions and measurements. Only
/// then can loops over them be shared. Also removes the nodes of differentiation.
///
/// Requirements on the `given` symbols alone are assumed, and left for the caller to check.
std::unique_ptr<Graph> simplify(const Graph& graph, const std::set<SymbolId>& given);

}  // namespace serried
