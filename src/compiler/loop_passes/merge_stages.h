#pragma once

#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// Runs the stages of a kernel that have the same loops as one, and finishes a reduction in the
/// stage that computes it. Values then pass in registers, and loads are shared.
///
///   before:  stage { b1[row] = exp(b0:f32[row]) }  stage { b2[row] = neg(b1:f32[row]) }
///   after:   stage { t0 = exp(b0:f32[row]);  b1[row] = t0;  b2[row] = neg(t0) }
///
/// Needs nothing, but finds work only in fused kernels. Keeps every store, and leaves the unread
/// ones to `remove_dead_stores`.
void merge_stages(Program& program, Capabilities capabilities = {});

}  // namespace serried
