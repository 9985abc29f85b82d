#pragma once

#include "runtime/backend.h"

namespace serried {

/// If it does not matter which row an element is in, replaces the loops over rows and over their
/// elements with a single loop over all of the block's elements.
void flatten_rows(Routine& routine);

/// Removes the parallel levels that specialisation has left with a single iteration.
void drop_unit_levels(Routine& routine);

/// Splits and removes levels, now that small sizes are constants, so that more accesses are linear
/// and fewer are guarded.
void simplify_levels(Routine& routine);

}  // namespace serried
