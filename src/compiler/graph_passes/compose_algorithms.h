#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Writes grouping, compaction, ranking and the search for distinct rows in terms of sorts,
/// searches and scans, so that a new device need have only those.
///
///   before:  positions = compact(mask)
///   after:   positions = search(scan_add(mask), iota(count))
///
/// Needs to run last among the passes on graphs, as the others look for the nodes that it removes.
std::unique_ptr<Graph> compose_algorithms(const Graph& graph);

}  // namespace serried
