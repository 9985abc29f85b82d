#pragma once

#include <Halide.h>

#include "core/scalar_op.h"

namespace serried::halide {

// The operations of core/scalar_op.h as Halide's expressions, for a target with strict floats.
// Those that have no library function are exact.

/// A narrow float is its 16 bits.
Halide::Type register_type(DType dtype);
Halide::Type memory_type(DType dtype);

Halide::Expr constant(Scalar value);
Halide::Expr converted(const Halide::Expr& value, DType from, DType to);
/// `dtype` is that of the operands.
Halide::Expr operation(ScalarOp op, DType dtype, const std::vector<Halide::Expr>& operands);

/// Halide assumes that signed integers never overflow, so those that may are computed unsigned.
inline Halide::Expr as_unsigned(const Halide::Expr& x) {
  return Halide::reinterpret(Halide::UInt(x.type().bits()), x);
}

/// Whether it is NaN. Halide's `is_nan` copies its operand as a tree, which grows exponentially.
inline Halide::Expr is_unordered(const Halide::Expr& x) { return !(x == x); }

/// The functions that these expressions call.
std::map<std::string, Halide::JITExtern> externs();

}  // namespace serried::halide
