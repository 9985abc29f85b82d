#pragma once

#include "ops/span.h"

namespace serried {

struct Moments {
  Value mean;
  Value squares;  // the sum of the squared distances from it
};

/// As totals of the span. `x` must be a wide float.
Moments moments_of(Value x, const Span& span);

}  // namespace serried
