#pragma once

#include <vector>

#include "graph/graph.h"

namespace serried {

/// By id, the values that are computed once and stored, although they could be computed wherever
/// they are read. Only speed depends on this. Fusion later keeps most of them out of memory.
std::vector<bool> choose_stored(const Graph& graph);

}  // namespace serried
