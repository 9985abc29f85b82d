#pragma once

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace serried {

/// Pairs of symbols that are equal in the example call, and would let loops be shared if they were
/// one: the sizes of two axes that one index or one set of lengths describes. A caller that can
/// guard on their equality does well to build the graph again without the second.
std::vector<std::pair<SymbolId, SymbolId>> coinciding_sizes(const Graph& graph);

}  // namespace serried
