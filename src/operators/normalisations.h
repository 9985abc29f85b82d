#pragma once

#include "primitives/span.h"

namespace serried {

/// With `masks_rows`, a row that is all -inf gives zeros rather than NaN.
Value softmax(Value x, const Over& over, bool masks_rows);

}  // namespace serried
