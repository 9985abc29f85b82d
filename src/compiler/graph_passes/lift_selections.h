#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"

namespace serried {

/// Turns a mask into a predicate, where what it selects is only reduced, checked or written back.
/// The work is then done on all elements in place, which spares a count, a compaction and a gather.
///
///   before:  y = reduce_add(exp(gather(x, compact(mask))))
///   after:   y = reduce_add(select(mask, exp(x), 0))
///
/// Needs to run before `find_partitions`, which would sort the indices of a selected scatter. A
/// mask is lifted in all of its uses or in none. What is not selected has no effect on a result,
/// and fails no check.
std::unique_ptr<Graph> lift_selections(const Graph& graph, const CostModel& costs = {});

}  // namespace serried
