#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

// Threads work on different blocks of a kernel, so a reduction across blocks must be split into
// partial reductions and a merge. The pieces depend only on sizes and bounds, and are merged in
// order and in float64, so the result is the same to the bit for any number of threads.

/// Splits each reduction or histogram that runs along a kernel's outer axis.
///
///   before:  reduce row:  b1[] = reduce_add(b0:f32[row])
///   after:   reduce row:  b2[block.number] = reduce_add(b0:f32[row])
///            reduce pos:  b1[] = f32(reduce_add(f64(b2:f32[pos])))        in a second kernel
///
/// Needs kernels of one stage, as `lower` makes them. Afterwards no two blocks write to the same
/// element.
void split_reductions(Program& program, const CostModel& costs = {});

/// Gives each kernel with a partition a second form of its stages, in which all threads share one
/// very long row. The runtime takes that form only if such a row occurs.
///
///   before:  for row, reduce pos in the row:  b4[row] = reduce_add(b0:f32[pos])
///   also:    reduce pos in a piece:           b5[piece] = reduce_add(b0:f32[pos])
///            reduce pos over the pieces:      b4[block.begin] = reduce_add(b5:f32[pos])
///
/// Must run when the stages have their final buffers. Later passes leave the second form unchanged.
void plan_long_rows(Program& program);

}  // namespace serried
