#pragma once

#include "graph/graph.h"

namespace serried {

extern const Primitive kUnfold;

/// The windows of `size` elements along `axis`, one for each `step`, as a new last axis.
Value unfold(Value x, int axis, const Size& size, const Size& step);
/// For each element of a tensor of `shape`, the sum of `gradient` over the windows that hold it.
Value unfold_backward(Value gradient, const Shape& shape, int axis, const Size& size,
                      const Size& step);

}  // namespace serried
