#pragma once

#include "loops/view.h"
#include "runtime/workers.h"

namespace serried {

/// Fills the vector `result` with `base`, which is a vector or one element, and then does
/// `result[places[i]] = values[i]` for each `i` in turn. An element has so many `bytes`.
void assign(const View& places, const View& values, const View& base, int bytes, const View& result,
            const Workers& workers);

}  // namespace serried
