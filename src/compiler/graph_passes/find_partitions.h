#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// Makes one partition of all its spellings, such as lengths and their running total, and turns a
/// scatter into a segment reduction over the partition that its index defines. Such a reduction
/// needs no atomics, and shares its row loop with all else on that partition.
///
///   before:  y = scatter_add(x, index)
///   after:   y = segment_reduce_add(x, partition(group_by(index)))
///
/// Needs to run before `split_joint`, so that both passes share a sort. Keeps every check. A
/// scatter remains only if the back end takes serial updates, and a sort does not pay or the index
/// differs for each entry of a batch.
std::unique_ptr<Graph> find_partitions(const Graph& graph, Capabilities capabilities = {},
                                       const CostModel& costs = {});

}  // namespace serried
