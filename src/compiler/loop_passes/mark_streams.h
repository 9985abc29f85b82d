#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// Adds hints about memory traffic, which a back end cannot work out because it sees one stage at a
/// time. A buffer is marked `cold` in the stage that first brings it into the caches, unless its
/// kernel is so plain that it needs no prefetches. A result that its kernel does not read back may
/// `stream`, which means that its stores bypass the caches. A compute-heavy stage gets `upcoming`
/// loads, which prefetch the next block's data.
///
///   before:  b1[row] = exp(b0:f32[row])
///   after:   cold b0, b1;  stream b1[row] = exp(b0:f32[row])
///
/// Must run last. A large result that its own kernel reads back also gets a copy in scratch, so
/// that it can stream. No result changes.
void mark_streams(Program& program, const CostModel& costs = {});

}  // namespace serried
