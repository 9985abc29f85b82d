#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// Moves narrow gathers out of row loops, into stages that run as one flat loop over a block's
/// elements. The end of each row is a mispredicted branch, which serialises cache misses; in a flat
/// loop they overlap. A wide gather stays where it is, but its indices are hoisted, so that they
/// are in cache for prefetching it. That also pays in a loop that is flat already.
///
///   before:  for row, reduce pos:  b3[row] = reduce_add(b1:f32[b2:i64[pos]])
///   after:   for row, for pos:     b4[pos] = b1:f32[b2:i64[pos]]
///            for row, reduce pos:  b3[row] = reduce_add(b4:f32[pos])
///
/// Must run after `merge_stages`, which could undo it. Each new stage waits for the same checks as
/// its reader, and `shrink_buffers` can turn each new buffer into scratch.
void hoist_gathers(Program& program, const CostModel& costs = {});

}  // namespace serried
