#pragma once

#include <functional>

#include "graph/graph.h"

namespace serried {

// Arithmetic on floats that are split into a significand and an exponent, so that intermediate
// results may leave the range of their dtype. It works on the bits of f32 or f64 values, and so has
// no derivative.

/// A float as `significand * 2^exponent`.
struct Decomposed {
  /// Its magnitude is from sqrt(1/2) to sqrt(2). A zero, an infinity or a NaN is kept as it is.
  Value significand;
  Value exponent;  // i64
};

Decomposed decomposed(Value x);

/// Computes 2^n for an i64 `n`, which is clamped so that 2^n and 2^-n are both normal floats.
Value power_of_two(Value n, DType dtype);

/// Computes x * 2^n for any i64 `n`, with a single rounding.
Value ldexp(Value x, Value n);

/// A product of floats with an unbounded exponent. Its factors can be multiplied in any order,
/// across lanes, blocks or threads, and it overflows only if its final value does.
///
/// Each of the three members is an ordinary reduction. MulSignificands keeps the significand in
/// range by dropping powers of two. `rounded_to` recovers how many were dropped by comparing the
/// final significand with the sum of the logarithms. That count is an integer, so the sum only has
/// to be accurate to within one half.
class Product {
 public:
  /// A reduction, a scan or a scatter, by the given operation.
  using Aggregate = std::function<Value(Value terms, ScalarOp op)>;

  /// Each element of `x`, as a product of one factor.
  static Product of(Value x);

  Product aggregated(const Aggregate& aggregate) const;
  Product operator*(const Product& other) const;
  Value rounded_to(DType dtype) const;

 private:
  Product(Value significand, Value exponent, Value logarithm)
      : significand_(significand), exponent_(exponent), logarithm_(logarithm) {}

  Value significand_;
  Value exponent_;   // the sum of the factors' exponents
  Value logarithm_;  // the sum of log2 of the factors' significands
};

/// The most significands whose plain product is sure to stay within the range of the widest float.
int64_t most_short_factors(const Graph& graph);

/// Computes `factor` times a product of at most `most_short_factors` elements of `x`, in the dtype
/// of `x`. It is cheaper than `Product`, because it needs no logarithms.
Value short_product(Value x, Value factor, const Product::Aggregate& aggregate);

}  // namespace serried
