#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Makes grouping, compaction and the other algorithms of sorts, searches and scans.
std::unique_ptr<Graph> compose_algorithms(const Graph& graph);

}  // namespace serried
