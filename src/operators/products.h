#pragma once

#include "graph/graph.h"

namespace serried {

/// The matrix product by NumPy's rules: a vector counts as one row on the left and as one column on
/// the right, and the leading axes broadcast. Narrow floats accumulate in float32.
Value matmul(Value a, Value b);

}  // namespace serried
