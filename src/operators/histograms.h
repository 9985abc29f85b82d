#pragma once

#include "graph/graph.h"

namespace serried {

/// For each of `count` bins, the sum of the weights that fall into it. `bins` must be in range.
Value totals_by(Value bins, Value weights, const Size& count);

/// Measures one more than the greatest entry of an i64 vector, or `least` if that is greater.
Size bins_needed(Value items, const Size& least);

}  // namespace serried
