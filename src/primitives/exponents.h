#pragma once

#include <functional>

#include "graph/graph.h"

namespace serried {

// Floats taken apart, so that intermediate results can leave the range of their dtype. All of this
// takes wide floats, works on their bits, and so has no derivative.

/// A float as `significand * 2^exponent`.
struct Decomposed {
  /// From sqrt(1/2) to sqrt(2) in size. A zero, an infinity or a NaN is its own.
  Value significand;
  Value exponent;  // i64
};

Decomposed decomposed(Value x);

/// 2^n, for an i64 that is clamped so that the result and its inverse are normal.
Value power_of_two(Value n, DType dtype);

/// x * 2^n, for any i64, rounded once.
Value ldexp(Value x, Value n);

/// A product whose exponent has no limit. So it can be taken in any order, by lanes, blocks or
/// threads, and overflows only if its final value does.
///
/// Each of its three members is an ordinary reduction. MulSignificands drops the powers of two
/// that it carries out, and they are found again by comparing the result with a sum of logarithms,
/// which therefore only has to be right to within one half.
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
  Value exponent_;   // the sum of those of the factors
  Value logarithm_;  // the sum of log2 of their significands
};

/// So many significands have a product that is in range, and so needs no logarithms.
int64_t most_short_factors(const Graph& graph);

/// `factor` times the product of no more than that many of `x`, in the dtype of `x`.
Value short_product(Value x, Value factor, const Product::Aggregate& aggregate);

}  // namespace serried
