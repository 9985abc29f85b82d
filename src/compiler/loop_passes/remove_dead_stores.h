#pragma once

#include "loops/program.h"

namespace serried {

/// Removes the stores and measurements that nothing reads, and the stages that are left empty.
///
///   before:  t0 = exp(b0:f32[row]);  b1[row] = t0;  b2[row] = neg(t0)        b1 is a temporary
///   after:   b2[row] = neg(exp(b0:f32[row]))
///
/// Has no preconditions, but should follow `merge_stages`, which leaves such stores behind. Keeps
/// every check, and every store that the host can see.
void remove_dead_stores(Program& program);

}  // namespace serried
