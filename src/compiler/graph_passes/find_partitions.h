#pragma once

#include <memory>

#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// Makes one partition of all its spellings, and turns scatters into segment reductions over the
/// partition that their index defines. Those need no atomics, and share row loops.
std::unique_ptr<Graph> find_partitions(const Graph& graph, Capabilities capabilities);

}  // namespace serried
