#pragma once

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace serried {

/// Finds pairs of symbols that are equal in the example call, and are the sizes of two axes that
/// one index or one set of lengths describes. For example, `a[i]` and `b[i]` pair the lengths of
/// `a` and `b`. With a single symbol, both uses could share a partition and its loops. So a caller
/// that can guard on their equality should build the graph again with the first symbol in place of
/// the second.
std::vector<std::pair<SymbolId, SymbolId>> coinciding_sizes(const Graph& graph);

}  // namespace serried
