#pragma once

#include "graph/graph.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// Turns a graph into loops: one kernel of one stage for each value that is stored.
Program lower(const Graph& graph, Capabilities capabilities);

}  // namespace serried
