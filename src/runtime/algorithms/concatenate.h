#pragma once

#include <span>

#include "loops/view.h"
#include "runtime/workers.h"

namespace serried {

/// Copies `pieces`, which may have any strides, one after another along an axis of `result`. Each
/// element has so many bytes.
void concatenate(std::span<const View> pieces, int axis, int bytes, const View& result,
                 const Workers& workers);

}  // namespace serried
