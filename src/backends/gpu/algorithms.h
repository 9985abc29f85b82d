#pragma once

#include "backends/gpu/launcher.h"
#include "loops/interpreter.h"

namespace serried::gpu {

/// Runs a sort or a search; `compose_algorithms` has expressed the other algorithms in terms of
/// those. The views must point to the device's memory.
void run_algorithm(Launcher& launcher, const Program& program, const AlgorithmCall& call,
                   std::span<const View> views);

}  // namespace serried::gpu
