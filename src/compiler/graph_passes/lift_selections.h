#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Makes a mask a predicate, where what it selects is only reduced or written back: the work is
/// then done in place on all elements, and nothing is compacted. Unselected results have no effect.
std::unique_ptr<Graph> lift_selections(const Graph& graph);

}  // namespace serried
