#pragma once

#include "backends/gpu/launcher.h"
#include "loops/interpreter.h"

namespace serried::gpu {

/// Sorts or searches; `compose_algorithms` makes the others of those. The views point to the
/// device's memory.
void run_algorithm(Launcher& launcher, const Program& program, const AlgorithmCall& call,
                   std::span<const View> views);

}  // namespace serried::gpu
