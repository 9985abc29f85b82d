#pragma once

#include <Halide.h>

#include "core/scalar_op.h"

namespace serried::halide {

// The operations of core/scalar_op.h as Halide expressions, for a target with strict floats.
// Operations that have no math library function give exact results.

/// f16 and bf16 are represented by their 16 bits.
Halide::Type register_type(DType dtype);
Halide::Type memory_type(DType dtype);

Halide::Expr constant(Scalar value);
Halide::Expr converted(const Halide::Expr& value, DType from, DType to);
/// `dtype` is that of the operands.
Halide::Expr operation(ScalarOp op, DType dtype, const std::vector<Halide::Expr>& operands);

/// Halide assumes that signed integers never overflow, so arithmetic that must wrap is done
/// unsigned.
inline Halide::Expr as_unsigned(const Halide::Expr& x) {
  return Halide::reinterpret(Halide::UInt(x.type().bits()), x);
}

/// Whether `x` is NaN. Halide's `is_nan` is avoided because it copies its operand as a tree, which
/// grows exponentially with shared subexpressions.
inline Halide::Expr is_unordered(const Halide::Expr& x) { return !(x == x); }

/// The external functions that these expressions call, for the JIT to link.
std::map<std::string, Halide::JITExtern> externs();

}  // namespace serried::halide
