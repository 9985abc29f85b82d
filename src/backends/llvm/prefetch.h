#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Plans the prefetches of a ragged loop: each iteration prefetches the rows that will be gathered
/// or scattered to some elements later. Out-of-order execution does not reach those, because it
/// cannot get past the mispredicted branch at the end of a row. `bound` holds the variables that
/// have a value inside the loop.
std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound, const Machine& machine);

/// Fills in the prefetches of one of the `loops` of a stage that has no ragged level, and their
/// distance. One vector of gathers takes so many instructions that out-of-order execution does not
/// reach the next.
void plan_flat_prefetches(Routine& routine, const std::vector<Loop>& loops, const Machine& machine,
                          Loop& loop);

/// Fills in the schedule's `streams` and `upcoming`. The hardware prefetcher is not enough for
/// them: it stops at the end of each page, and ignores masked loads.
void plan_streams(Routine& routine, const Machine& machine, Schedule& plan);

}  // namespace serried::cpu
