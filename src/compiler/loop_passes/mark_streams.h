#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// Marks what passes between memory and the caches, which a back end cannot see from one stage. A
/// buffer is `cold` in the stage that first brings it in. A result that is not read back may
/// `stream` past the caches. A costly stage fetches what is `upcoming` for the next block.
///
///   before:  b1[row] = exp(b0:f32[row])
///   after:   cold b0, b1;  stream b1[row] = exp(b0:f32[row])
///
/// Needs to run last. A large result that its own kernel reads back also gets a copy in scratch, so
/// that it can stream. No result changes.
void mark_streams(Program& program, const CostModel& costs = {});

}  // namespace serried
