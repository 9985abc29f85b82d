#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

struct Prefetch {
  BufferId buffer;
  DType dtype;
  Expr offset;  // of the first byte
  int64_t bytes;
};

/// What each iteration of the loop over elements should ask for: the rows that it will gather a
/// few elements later. The processor cannot look that far past the mispredicted end of a row.
/// `bound` are the variables that have a value there.
std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound);

}  // namespace serried::cpu
