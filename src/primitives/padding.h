#pragma once

#include "primitives/partition.h"

namespace serried {

/// Describes each slot of a padded tensor: whether it holds an element rather than padding, and the
/// position of that element. The position is meaningless for padding.
struct Places {
  Value filled;
  Value positions;
};

/// The first `width` slots of rows with these starts and lengths, along a new last axis.
Places places_along(Value starts, Value lengths, const Size& width);
/// Gathers `x[positions]` along axis 0 where `valid` holds, and gives zero elsewhere.
Value rows_where(Value valid, Value x, Value positions);

/// Whether each of the first `width` slots of each row holds an element.
Value filled_places(const Rows& rows, const Size& width);
/// The rows of `values`, each truncated or padded with zeros to `width`.
Value zero_padded(Value values, const Rows& rows, const Size& width);

}  // namespace serried
