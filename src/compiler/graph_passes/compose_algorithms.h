#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Rewrites grouping, compaction, ranking and the search for distinct rows in terms of sorts,
/// searches and scans, so that a new device has to implement only those.
///
///   before:  positions = compact(mask)
///   after:   positions = search(scan_add(mask), iota(count) + 1)
///
/// Must be the last pass on the graph, because the others look for the nodes that it removes.
std::unique_ptr<Graph> compose_algorithms(const Graph& graph);

}  // namespace serried
