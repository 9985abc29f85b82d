#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// Moves narrow gathers out of row loops, into stages that run across a block's rows. The end of
/// each row is a mispredicted branch, which makes cache misses wait for one another; in a flat loop
/// they overlap. Wide gathers stay, to be prefetched by the indices that this leaves in cache.
///
///   before:  for row, reduce pos:  b3[row] = reduce_add(b1:f32[b2:i64[pos]])
///   after:   for row, for pos:     b4[pos] = b1:f32[b2:i64[pos]]
///            for row, reduce pos:  b3[row] = reduce_add(b4:f32[pos])
///
/// Needs to run after `merge_stages`, which could undo it. Each new stage waits for the checks of
/// its reader, and each new buffer is fit for `shrink_buffers`.
void hoist_gathers(Program& program, const CostModel& costs = {});

}  // namespace serried
