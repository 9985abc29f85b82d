#pragma once

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// Turns a graph into loops. Each stored value gets a kernel of one stage, or a few, into which the
/// formulas of all other values are inlined. Fusing is left to the passes on loops.
///
///   before:  y = reduce_add(exp(x), axis 1)
///   after:   for row in block.begin .. block.end:
///             reduce i0 in 0 .. 64:
///              b1[row] = reduce_add(exp(b0:f32[row, i0]))
///
/// The graph must have no marker nodes of differentiation, which `simplify` removes. The steps of
/// the result are in a valid order, and each stage lists the checks that make its indices safe.
Program lower(const Graph& graph, Capabilities capabilities = {}, const CostModel& costs = {});

}  // namespace serried
