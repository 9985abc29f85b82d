#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"

namespace serried {

/// Computes each value of transposed operands with its axes in their memory order. Its loops then
/// run along memory, threads share the slowest axis, and if it is stored, it has that order too.
///
///   before:  y = reduce_add(exp(x), axis 1)                    x is column-major
///   after:   y = reduce_add(exp(arrange(x, [1, 0])), axis 0)
///
/// Where no order of the loops would help, as in a gather of rows that are columns in memory, the
/// operand is first copied into row-major order.
///
/// Must run after `find_partitions`, since a value with a row for each element keeps that axis
/// first, and before `split_joint`, so that values are saved in the order in which they are
/// computed.
std::unique_ptr<Graph> follow_memory(const Graph& graph, const CostModel& costs = {});

}  // namespace serried
