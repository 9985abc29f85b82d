#pragma once

#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// Merges stages of a kernel that have the same loops, and merges work on a reduction's result into
/// the stage that reduces. Values then pass in registers, and loads are shared.
///
///   before:  stage { b1[row] = exp(b0:f32[row]) }  stage { b2[row] = neg(b1:f32[row]) }
///   after:   stage { t0 = exp(b0:f32[row]);  b1[row] = t0;  b2[row] = neg(t0) }
///
/// Has no preconditions, but finds work only after `fuse_kernels`. Keeps every store, and leaves
/// those that are no longer read to `remove_dead_stores`.
void merge_stages(Program& program, Capabilities capabilities = {});

}  // namespace serried
