#pragma once

#include "primitives/partition.h"

namespace serried {

/// The places of a padded form: which of them have an element, and its position.
struct Places {
  Value filled;
  Value positions;
};

/// The first `width` places of rows with these starts and lengths.
Places places_along(Value starts, Value lengths, const Size& width);
/// The rows `positions` of `x` where `valid` holds, and zero elsewhere.
Value rows_where(Value valid, Value x, Value positions);

/// Whether each of the first `width` places of each row has an element.
Value filled_places(const Rows& rows, const Size& width);
/// The rows of `values`, each cut or filled up with zeros to `width`.
Value zero_padded(Value values, const Rows& rows, const Size& width);

}  // namespace serried
