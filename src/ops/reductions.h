#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kReduce;
extern const Primitive kScan;

/// Combines along `axes`, which are dropped. The dtype is kept, and must not be a narrow float.
Value reduce(Value x, ScalarOp op, Axes axes);

/// The same, but widens a narrow float, and may keep the axes, with an extent of 1.
Value wide_reduce(Value x, ScalarOp op, const Axes& axes, bool keep_axes);

using OptionalAxes = std::optional<Axes>;

/// The axes that a user named, checked and in order. None mean all.
Axes reduced_axes(Value x, const OptionalAxes& given);

/// The running totals along `axis`, in the dtype of `x`.
Value scan(Value x, ScalarOp op, int axis);

}  // namespace serried
