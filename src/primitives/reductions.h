#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kReduce;

/// Combines along `axes`, which are dropped. The dtype is kept, and must not be a narrow float.
Value reduce(Value x, ScalarOp op, Axes axes);

/// The same, but widens a narrow float, and may keep the axes, with an extent of 1.
Value wide_reduce(Value x, ScalarOp op, const Axes& axes, bool keep_axes);

/// `x` as the floats to add up for its mean. Large integers need every digit that there is.
Value averageable(Value x);

/// The dtype of a sum or a product: the one asked for, or else i64 for all integers.
inline DType total_dtype(Value x, std::optional<DType> asked) {
  return asked.value_or(is_float(x.dtype()) ? x.dtype() : DType::I64);
}

}  // namespace serried
