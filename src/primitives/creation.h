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
/// A tensor of `shape` in which each element is its own index along `axis`.
Value iota(Graph& graph, const Shape& shape, int axis);

/// The value of every element, if `x` is a constant or a broadcast of one.
std::optional<Scalar> as_constant(Value x);
inline bool is_zero(Value x) { return as_constant(x) == Scalar::of_integer(0, x.dtype()); }

}  // namespace serried
