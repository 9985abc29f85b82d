#pragma once

#include "primitives/partition.h"

namespace serried {

/// `x` in the narrowest dtype that the sorting algorithms take.
Value sortable(Value x);
/// The positions along axis 0 that put each row in stable order.
Value order_within(const Rows& rows, Value x, bool descending);

}  // namespace serried
