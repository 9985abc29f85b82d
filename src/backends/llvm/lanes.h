#pragma once

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Chooses the tile: the lanes of each level, from the innermost outwards, while vectors pay. The
/// routine is first reshaped to suit them, so its levels may be joined, split or exchanged.
std::vector<Loop> choose_lanes(Routine& routine, const Machine& machine);

}  // namespace serried::cpu
