#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Finds the comparisons in the guards of loads that are affine in the loop variables, and derives
/// for each a condition under which it is true for a whole tile.
std::vector<EdgeTest> edge_tests(Routine& routine, const std::vector<Loop>& loops);

}  // namespace serried::cpu
