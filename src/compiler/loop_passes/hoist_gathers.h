#pragma once

#include "loops/program.h"

namespace serried {

/// Moves narrow gathers out of row loops, into stages that run across a block's rows. The end of
/// each row is a mispredicted branch, which makes cache misses wait for one another; in a flat loop
/// they overlap. Wide gathers stay, to be prefetched by the indices that this leaves in cache.
void hoist_gathers(Program& program);

}  // namespace serried
