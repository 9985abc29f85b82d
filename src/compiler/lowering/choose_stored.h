#pragma once

#include <vector>

#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// By id, the values that are computed once and stored, although they could be computed wherever
/// they are read.  Fusion later keeps most of them out of memory.
std::vector<bool> choose_stored(const Graph& graph, Capabilities capabilities);

}  // namespace serried
