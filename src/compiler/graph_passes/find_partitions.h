#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// Merges partitions that are the same but were written differently, such as by lengths and by
/// their running total. Also turns a scatter into a segment reduction over the partition that its
/// index defines. Such a reduction needs no atomics, and can share its row loop with all other work
/// on that partition.
///
///   before:  y = scatter_add(x, index)
///   after:   y = segment_reduce_add(x, partition(group_by(index)))
///
/// Must run before `split_joint`, so that the forward and backward passes share one sort. Keeps
/// every check. A scatter remains only if the back end takes serial updates, and either a sort does
/// not pay or threads can share a batch instead.
std::unique_ptr<Graph> find_partitions(const Graph& graph, Capabilities capabilities = {},
                                       const CostModel& costs = {});

}  // namespace serried
