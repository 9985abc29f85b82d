#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// What each iteration of the loop over elements should ask for: the rows that it will gather a
/// few elements later. The processor cannot look that far past the mispredicted end of a row.
/// `bound` are the variables that have a value there.
std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound);

constexpr int64_t kFlatAhead = 64;

/// The same for a loop without rows, and for the iteration kFlatAhead later, which must exist. A
/// vector of gathers takes so many instructions that the processor cannot see the next one.
std::vector<Prefetch> plan_flat_prefetches(Routine& routine, VariableId variable);

}  // namespace serried::cpu
