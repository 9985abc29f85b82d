#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// The comparisons in the guards of loads that are linear in the loop variables.
std::vector<EdgeTest> edge_tests(Routine& routine, const std::vector<Loop>& loops);

}  // namespace serried::cpu
