#pragma once

#include "loops/program.h"

namespace serried {

/// Puts stages that share an axis into one kernel, so that what one writes is still in cache when
/// the next reads it.
///
///   before:  kernel { b1[row] = exp(b0:f32[row]) }  kernel { b2[row] = neg(b1:f32[row]) }
///   after:   kernel { b1[row] = exp(b0:f32[row]);            b2[row] = neg(b1:f32[row]) }
///
/// Needs no stage to reduce across blocks, and long rows not to be planned yet. In a fused kernel
/// each block reads only what it has written itself. Wherever a value still passes between kernels,
/// `Program::refusals` says why.
void fuse_kernels(Program& program);

}  // namespace serried
