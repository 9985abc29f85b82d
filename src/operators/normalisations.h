#pragma once

#include "primitives/span.h"

namespace serried {

/// With `zero_if_all_masked`, a row that is all -inf gives zeros rather than NaN.
Value softmax(Value x, const Over& over, bool zero_if_all_masked);
/// The gradient of the input of a softmax, from its `result` and the `gradient` of that.
Value softmax_backward(Value gradient, Value result, const Over& over);

}  // namespace serried
