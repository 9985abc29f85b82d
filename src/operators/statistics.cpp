#include "operators/statistics.h"

#include <cmath>

#include "operators/registry.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/derivatives.h"
#include "primitives/exponents.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

constexpr double kStepsInRange = 0x1p20;

Value wide_float(Value x) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return widen(x);
}

Value finite_or_zero(Value x) { return where(abs(x) < HUGE_VAL, x, 0); }

/// Returns the variance, or the standard deviation if `root` is set, and the mean.
Values variance(Value x, const Over& over, const Operand& correction, bool keep_axes, bool root) {
  const Span span(x, over);
  const Moments moments = Moments::of(x, span);
  const auto finished = [&](Value total) {
    return cast(span.finished(total, keep_axes), float_dtype({x}));
  };
  return {finished(root ? moments.deviation(correction) : moments.variance(correction)),
          finished(moments.mean())};
}

Value logsumexp(Value x, const Over& over, bool keep_axes) {
  x = cast(x, float_dtype({x}));
  const Span span(x, over);
  const Value top = detached(span.total(x, Max));
  // An infinite maximum is not subtracted, because inf - inf would give NaN.
  const Value shift = where(eq(abs(top), HUGE_VAL), 0, top);
  const Value total = span.total(real<Exp>(wide_float(x) - span.spread(shift)), Add);
  return cast(span.finished(real<Log>(total) + shift, keep_axes), x.dtype());
}

Value vector_norm(Value x, double order, const Over& over, bool keep_axes,
                  std::optional<DType> dtype) {
  x = cast(x, dtype.value_or(x.dtype()));
  const Span span(x, over);
  const Value size = abs(wide_float(x));
  const auto total = [&](Value terms, ScalarOp op = Add) { return span.total(terms, op); };
  const auto power = [&](Value base, double exponent) {
    return map(Pow, {base, Operand(exponent).as(x.graph(), base.dtype())});
  };
  const Value norm = [&] {
    if (std::isinf(order)) return total(size, order > 0 ? Max : Min);
    if (order == 0) return total(cast(ne(size, 0), size.dtype()));
    const bool is_single = !over.rows && product(picked(x.shape(), span.axes())) == 1;
    if (order == 1 || is_single) return total(size);
    return order == 2 ? real<Sqrt>(total(size * size))
                      : power(total(power(size, order)), 1 / order);
  }();
  return cast(span.finished(norm, keep_axes), x.dtype());
}

}  // namespace

Moments Moments::of(Value x, const Span& span) {
  Graph& graph = x.graph();
  const DType dtype = graph.widest_float;
  if (widened(x.dtype()) != dtype) {
    // One pass suffices: float64 can hold the square of any distance, and has enough spare digits
    // for any one of the elements to serve as the centre.
    const Value element = detached(span.any_element(x));
    const Value one = Operand(1).as(graph, dtype);
    if (!is_float(x.dtype()))
      return {x, difference(x, span.spread(element)), cast(element, dtype), one, span};
    const Value centre = cast(finite_or_zero(element), dtype);
    return {x, cast(x, dtype) - span.spread(centre), centre, one, span};
  }
  // There is no wider float to compute in. So a first pass finds a centre near the mean, and a
  // power of two that scales the range of the values to about 1, which keeps the squares in range.
  x = widen(x);
  const Value low = detached(span.total(x, Min));
  const Value high = detached(span.total(x, Max));
  const Value guess = detached(span.total(x, Add) / span.count());
  // The sum may have overflowed or be rounded, so the guess is clamped to the range of the values.
  const Value middle = finite_or_zero(where(guess < high, maximum(guess, low), high));
  const Value scale = where(low < high, power_of_two(-decomposed(high - low).exponent, dtype), 1);
  // The centre is truncated to a multiple of about 2^-20 of the range. With so few digits, it can
  // be subtracted exactly from elements that also have few, such as small integers.
  const Value coarse = real<Trunc>(middle * scale * kStepsInRange) / kStepsInRange / scale;
  const Value centre = where(low < high, finite_or_zero(coarse), middle);
  return {x, x * span.spread(scale) - span.spread(centre * scale), centre, scale, span};
}

Moments::Moments(Value x, Value distances, Value centre, Value scale, const Span& span)
    : span_(span),
      x_(x),
      count_(span.count().as(distances.graph(), distances.dtype())),
      scale_(scale),
      mean_(centre),
      residuals_(distances),
      squares_(span.total(distances * distances, Add)) {
  // The centre is not exactly the mean, so correct for the sum of the distances from it. Rounding
  // may leave the corrected sum of squares slightly negative.
  const Value excess = span.total(distances, Add);
  mean_ = (centre * scale + excess / count_) / scale;
  residuals_ = distances - span.spread(excess / count_);
  squares_ = squares_ - excess / count_ * excess;
  squares_ = where(squares_ < 0, 0, squares_);
}

Value Moments::variance(const Operand& correction) const {
  const Value count = freedom(correction);
  // The derivative is written out, because differentiating the formula would divide by the square
  // of the scale, which may overflow.
  return with_derivative(squares_ / count / scale_ / scale_, {x_},
                         [*this, count](Value, int, Value g) {
                           return span_.spread(2 * g / count) * (residuals_ / span_.spread(scale_));
                         });
}

Value Moments::deviation(const Operand& correction) const {
  const Value squared = squares_ / freedom(correction);
  // The slope of sqrt is infinite at zero. The gradient there is defined as zero, as for `abs`.
  const Value root = real<Sqrt>(squared);
  return differentiated_as(real<Sqrt>(where(eq(squared, 0), 1, squared)), root) / scale_;
}

Value Moments::inverse_deviation(const Operand& epsilon) const {
  // Scaling epsilon up to match the squares could overflow. So where the scale is above 1, the
  // squares are unscaled instead, and epsilon is only ever scaled down.
  const Value unit = minimum(scale_, 1);
  const Value rest = unit / scale_;
  return unit / real<Sqrt>(squares_ / count_ * rest * rest + unit * epsilon * unit);
}

std::vector<Operator> statistics_operators() {
  return {define("variance", variance), define("logsumexp", logsumexp),
          define("vector_norm", vector_norm)};
}

}  // namespace serried
