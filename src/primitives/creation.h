#pragma once

#include <optional>

#include "graph/primitive.h"

namespace serried {

extern const Primitive kConstant;
extern const Primitive kIota;

Value constant(Graph& graph, Scalar value);
/// A size as an i64 tensor of rank 0.
Value size_value(Graph& graph, const Size& size);
Value zeros(Graph& graph, const Shape& shape, DType dtype);
inline Value zeros_like(Value x) { return zeros(x.graph(), x.shape(), x.dtype()); }
/// The position along `axis`, at each index of `shape`.
Value iota(Graph& graph, const Shape& shape, int axis);

/// The one value of all elements, if `x` is known to have that.
std::optional<Scalar> as_constant(Value x);

}  // namespace serried
