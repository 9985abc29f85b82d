#pragma once

#include "runtime/backend.h"

namespace serried {

/// Splits and drops levels, now that small sizes are known, so that more accesses are linear.
void simplify_levels(Routine& routine);

}  // namespace serried
