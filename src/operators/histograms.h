#pragma once

#include "graph/graph.h"

namespace serried {

/// For each of `count` bins, the sum of the weights that fall into it. `bins` must be in range.
Value totals_by(Value bins, Value weights, const Size& count);

/// One more than the greatest of an int64 vector, and at least `least`.
Size bins_needed(Value items, const Size& least);

}  // namespace serried
