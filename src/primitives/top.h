#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kTop;

/// Along the last axis, the positions of the first `count` elements in stable sorted order. NaN is
/// the greatest value. Unlike a sort, this is a stage, and so can take each row while it is in
/// cache. The dtype must be one that sorts take, and `count` at most the axis's extent.
Value top_positions(Value x, const Size& count, bool descending);

}  // namespace serried
