#pragma once

#include <vector>

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// A comparison in the guard of a load that fails only near the edges of the loops.
struct EdgeTest {
  Expr comparison;
  /// It holds in all lanes of a tile, and throughout the sequential loops. There, each variable of
  /// a parallel level stands for its first lane.
  Expr holds_throughout;
};

std::vector<EdgeTest> edge_tests(Routine& routine, const std::vector<Loop>& loops);

}  // namespace serried::cpu
