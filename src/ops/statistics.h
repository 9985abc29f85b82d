#pragma once

#include "graph/graph.h"

namespace serried {

struct Moments {
  Value mean;
  Value squares;  // the sum of the squared distances from it
};

/// Along `axes`, which are kept with an extent of 1. `x` must be a wide float.
Moments moments_of(Value x, const Axes& axes);

}  // namespace serried
