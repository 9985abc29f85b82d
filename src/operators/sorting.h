#pragma once

#include "primitives/partition.h"

namespace serried {

/// Casts `x` to the narrowest dtype that holds its values and that the sorting algorithms accept.
Value sortable(Value x);
/// The positions along axis 0 that sort each row stably. They count from the start of `x`, not from
/// the start of the row.
Value order_within(const Rows& rows, Value x, bool descending);

}  // namespace serried
