#pragma once

#include "compiler/graph_passes/split_joint.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

// The passes, in order. Each is followed by the verifier. SERRIED_DEBUG=passes prints the result of
// each, and SERRIED_DEBUG=timings how long it took.

Program compile(const Graph& graph, Capabilities capabilities = {}, const CostModel& costs = {});

/// The passes on loops alone, which `compile` ends with.
void optimise_loops(Program& program, Capabilities capabilities = {}, const CostModel& costs = {});

struct TrainingPrograms {
  SplitGraphs graphs;
  Program forward;
  Program backward;
};

TrainingPrograms compile_joint(const Graph& joint, int forward_outputs,
                               Capabilities capabilities = {}, const CostModel& costs = {});

}  // namespace serried
