#pragma once

#include "graph/graph.h"

namespace serried {

/// The derivative of a map node.
Value map_derivative(Value result, int operand, Value cotangent);

/// The derivative of tanh. It is exposed for PyTorch's `tanh_backward`, which is given only the
/// result of tanh.
Value tanh_derivative(Value cotangent, Value result);

}  // namespace serried
