#pragma once

#include "runtime/backend.h"

namespace serried {

/// Splits and removes levels, now that small sizes are constants, so that more accesses are linear.
void simplify_levels(Routine& routine);

}  // namespace serried
