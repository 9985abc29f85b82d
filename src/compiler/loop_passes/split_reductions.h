#pragma once

#include "loops/program.h"

namespace serried {

// Reductions with few results and many terms become partial ones and a merge. The pieces depend on
// sizes and bounds alone, and merge in order and in float64, so threads change no bit.

/// Splits each reduction or histogram over a kernel's own axis: blocks leave partial results to a
/// second kernel.
void split_reductions(Program& program);

/// Says how each kernel with a partition shares a very long row among threads. This runs last.
void plan_long_rows(Program& program);

}  // namespace serried
