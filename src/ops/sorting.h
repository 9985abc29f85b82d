#pragma once

#include "graph/graph.h"

namespace serried {

/// `x` in the narrowest dtype that the sorting algorithms take.
Value sortable(Value x);

}  // namespace serried
