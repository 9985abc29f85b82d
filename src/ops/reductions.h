#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kScan;

/// Combines along `axes`, which are dropped. The dtype is kept, and must not be a narrow float.
Value reduce(Value x, ScalarOp op, Axes axes);

/// The running totals along `axis`, in the dtype of `x`.
Value scan(Value x, ScalarOp op, int axis);

}  // namespace serried
