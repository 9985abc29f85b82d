#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kConcat;
extern const Primitive kEmbed;

Value concat(const Values& pieces, int axis);

/// `base` with `x` laid over it along `axis`, at start, start + step and so on. What falls outside
/// of `base` is cut off.
Value embed(Value base, Value x, int axis, const Size& start, const Size& step = 1);

}  // namespace serried
