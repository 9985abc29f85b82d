#pragma once

#include "primitives/span.h"

namespace serried {

/// The mean and the variance of each group of a span, as wide floats.
///
/// The method depends only on the dtype. It sums the distances from a centre near the data, and
/// their squares. So equal elements have exactly their value as the mean and zero variance, a large
/// mean causes no cancellation, and no intermediate value overflows or underflows unless a result
/// does.
class Moments {
 public:
  static Moments of(Value x, const Span& span);

  Value mean() const { return mean_; }
  Value variance(const Operand& correction) const;
  Value deviation(const Operand& correction) const;
  /// 1 / sqrt(variance + epsilon), with no correction.
  Value inverse_deviation(const Operand& epsilon) const;

 private:
  /// `distances` are (x - centre) * scale.
  Moments(Value x, Value distances, Value centre, Value scale, const Span& span);

  /// The degrees of freedom, by which the sum of squares is divided.
  Value freedom(const Operand& correction) const { return maximum(count_ - correction, 0); }

  Span span_;
  Value x_;
  Value count_;
  Value scale_;  // a power of two
  Value mean_;
  Value residuals_;  // the distances from the mean, times the scale
  Value squares_;    // the sum of the squared residuals
};

}  // namespace serried
