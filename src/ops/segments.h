#pragma once

#include "ops/partition.h"

namespace serried {

extern const Primitive kSegmentReduce;

/// Combines the elements of each row, along axis 0. The dtype must not be a narrow float.
Value reduce_rows(Value x, const Rows& rows, ScalarOp op);

}  // namespace serried
