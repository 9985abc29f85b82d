#pragma once

#include "loops/program.h"

namespace serried {

/// Puts stages that share an axis into one kernel, so that what one writes is still in cache when
/// the next reads it.
///
///   before:  kernel { b1[row] = exp(b0:f32[row]) }  kernel { b2[row] = neg(b1:f32[row]) }
///   after:   kernel { b1[row] = exp(b0:f32[row]);            b2[row] = neg(b1:f32[row]) }
///
/// Must run after `split_reductions`, as no stage may reduce across blocks, and before
/// `plan_long_rows`. In a fused kernel, each block reads only those results of the kernel that it
/// wrote itself. Wherever a value still passes between kernels, `Program::refusals` says why.
void fuse_kernels(Program& program);

}  // namespace serried
