#pragma once

#include "loops/program.h"

namespace serried {

/// Turns each temporary that only one kernel uses, block by block, into scratch memory for a single
/// block, which stays in cache. This is the pass that makes fusion save memory traffic.
///
///   before:  b1: f32[s0, 64] temporary
///   after:   b1: f32[s0, 64] row scratch
///
/// Must run when the kernels are final, because scratch cannot pass from one kernel to another.
/// Afterwards, element scratch is indexed by position rather than by element.
void shrink_buffers(Program& program);

}  // namespace serried
