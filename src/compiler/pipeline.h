#pragma once

#include "compiler/graph_passes/split_joint.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

// These functions run the passes in order, and the verifier after each pass. SERRIED_DEBUG=passes
// prints the IR after each pass, and SERRIED_DEBUG=timings prints how long each took.

Program compile(const Graph& graph, Capabilities capabilities = {}, const CostModel& costs = {});

/// Runs only the passes on the loop IR, which are the last part of `compile`.
void optimise_loops(Program& program, Capabilities capabilities = {}, const CostModel& costs = {});

struct TrainingPrograms {
  SplitGraphs graphs;
  Program forward;
  Program backward;
};

/// Compiles the joint graph of a training step into two programs. See `split_joint` for the
/// arguments.
TrainingPrograms compile_joint(const Graph& joint, int forward_outputs,
                               Capabilities capabilities = {}, const CostModel& costs = {});

}  // namespace serried
