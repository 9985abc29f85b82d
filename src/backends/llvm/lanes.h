#pragma once

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Chooses the tile by giving lanes to the levels, from the innermost outwards, where vectorising
/// pays. The routine is first reshaped to vectorise well: levels may be joined, split or exchanged.
std::vector<Loop> choose_lanes(Routine& routine, const Machine& machine);

}  // namespace serried::cpu
