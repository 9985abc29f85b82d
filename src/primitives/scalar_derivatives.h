#pragma once

#include "graph/graph.h"

namespace serried {

/// The derivative of a map node.
Value map_derivative(Value result, int operand, Value cotangent);

/// The case of tanh, which PyTorch asks for by name and with no more than the result at hand.
Value tanh_derivative(Value cotangent, Value result);

}  // namespace serried
