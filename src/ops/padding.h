#pragma once

#include "ops/partition.h"

namespace serried {

/// Whether each of the first `width` places of each row has an element.
Value filled_places(const Rows& rows, const Size& width);
/// The rows of `values`, each cut or filled up with zeros to `width`.
Value zero_padded(Value values, const Rows& rows, const Size& width);

}  // namespace serried
