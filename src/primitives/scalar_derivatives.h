#pragma once

#include "graph/graph.h"

namespace serried {

/// The derivative of a map node.
Value map_derivative(Value result, int operand, Value cotangent);

}  // namespace serried
