#pragma once

#include "loops/program.h"

namespace serried {

/// Turns each temporary that stays within one kernel into scratch memory for one block, which
/// never leaves the cache. This is where fusion stops writing to memory.
///
///   before:  b1: f32[s0, 64] temporary
///   after:   b1: f32[s0, 64] row scratch
///
/// Needs the final kernels, as scratch cannot pass from one to another. Scratch for elements is
/// indexed by position afterwards, wherever the elements lie in their tensor.
void shrink_buffers(Program& program);

}  // namespace serried
