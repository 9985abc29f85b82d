#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

// Threads share a kernel by its blocks, so a reduction across blocks must be cut into partial ones
// and a merge. The pieces depend on sizes and bounds alone, and are merged in order and in float64,
// so the number of threads changes no bit.

/// Splits each reduction or histogram over a kernel's own axis.
///
///   before:  reduce row:  b1[] = reduce_add(b0:f32[row])
///   after:   reduce row:  b2[block.number] = reduce_add(b0:f32[row])
///            reduce pos:  b1[] = f32(reduce_add(f64(b2:f32[pos])))        in a second kernel
///
/// Needs kernels of one stage, as `lower` makes them. Afterwards no two blocks write one place.
void split_reductions(Program& program, const CostModel& costs = {});

/// Gives each kernel with a partition a second form of its stages, in which all threads share one
/// very long row. The runtime takes that form only if such a row occurs.
///
///   before:  for row, reduce pos in the row:  b4[row] = reduce_add(b0:f32[pos])
///   also:    reduce pos in a piece:           b5[piece] = reduce_add(b0:f32[pos])
///            reduce pos over the pieces:      b4[block.begin] = reduce_add(b5:f32[pos])
///
/// Needs the stages to have their final buffers. Later passes leave the second form alone.
void plan_long_rows(Program& program);

}  // namespace serried
