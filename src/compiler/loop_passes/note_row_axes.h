#pragma once

#include "loops/program.h"

namespace serried {

/// Tells the runtime which axes of its buffers a dense kernel runs along, so that it does not cut
/// blocks in the middle of cache lines.
///
///   for row, for i0:  b1[row, i0] = b0:f32[i0, row]      a block needs 16 rows to use a line of b0
///
/// Must run when the kernels have their final stages.
void note_row_axes(Program& program);

}  // namespace serried
