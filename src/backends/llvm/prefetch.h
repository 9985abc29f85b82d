#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Plans the prefetches of a ragged loop: each iteration prefetches the rows that will be gathered
/// some elements later. Out-of-order execution does not reach those loads, because it cannot get
/// past the mispredicted branch at the end of a row. `bound` holds the variables that have a value
/// inside the loop.
std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound, const Machine& machine);

/// Plans the prefetches of the loop over `variable` in a stage that has no ragged level. One vector
/// of gathers takes so many instructions that out-of-order execution does not reach the next. The
/// caller must make sure that the iteration `distance` later exists, as its indices are loaded.
std::vector<Prefetch> plan_flat_prefetches(Routine& routine, VariableId variable, int64_t distance);

/// Fills in the schedule's `streams` and `upcoming`. The hardware prefetcher is not enough for
/// them: it stops at the end of each page, and ignores masked loads.
void plan_streams(Routine& routine, const Machine& machine, Schedule& plan);

}  // namespace serried::cpu
