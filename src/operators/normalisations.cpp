#include "operators/normalisations.h"

#include <cmath>

#include "operators/registry.h"
#include "operators/statistics.h"
#include "primitives/arithmetic.h"
#include "primitives/derivatives.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;
using OptionalValue = std::optional<Value>;

Value wide(Value x) { return cast(x, widened(float_dtype({x}))); }

/// Reduces `x`, and broadcasts each result back against the elements that it came from.
Value total_along(Value x, ScalarOp op, const Over& over) {
  const Span span(x, over);
  return span.spread(span.total(x, op));
}

Value below(Value top, Value x) { return cast(difference(x, top), wide(x).dtype()); }

Value log_softmax_backward(Value gradient, Value result, const Over& over) {
  const Value g = wide(gradient);
  return cast(g - real<Exp>(wide(result)) * total_along(g, Add, over), result.dtype());
}

/// Gives the wide `result` ATen's `backward` as its derivative, and rounds it to the dtype for `x`.
Value with_backward(Value result, Value x, const Over& over,
                    Value (*backward)(Value, Value, const Over&)) {
  const auto pullback = [=](Value y, int, Value g) { return backward(g, y, over); };
  return cast(with_derivative(result, {x}, pullback), float_dtype({x}));
}

Value log_softmax(Value x, const Over& over) {
  const Span span(x, over);
  const Value shifted = below(total_along(x, Max, over), x);
  const Value result = shifted - span.spread(real<Log>(span.total(real<Exp>(shifted), Add)));
  return with_backward(result, x, over, log_softmax_backward);
}

Axes last_axes(Value x, const Shape& shape) {
  if (count_of(shape) > x.rank())
    x.graph().reject("cannot normalise {} axes of {}", shape.size(), x.rank());
  const Axes axes = axes_from(x.rank() - count_of(shape), count_of(shape));
  for (int i = 0; i < count_of(axes); ++i) {
    x.graph().require_equal(x.extent(axes[i]), shape[i],
                            "an axis has size {}, but {} are to be normalised");
  }
  return axes;
}

/// Computes (x - mean) * scale. A tiny scale means that the values are so far apart that x - mean
/// may overflow, so in that case both are halved, and the scale is doubled.
Value normalised(Value x, Value mean, Value scale) {
  const Value unit = where(scale < 0x1p-100, Operand(0.5).as(x.graph(), scale.dtype()), 1);
  return (wide(x) * unit - mean * unit) * (scale / unit);
}

/// Returns the result, the mean and the reciprocal of the standard deviation, all as wide floats.
Values layer_norm(Value x, const Shape& shape, const OptionalValue& gain, const OptionalValue& bias,
                  const Operand& epsilon) {
  const Moments moments = Moments::of(x, Span(x, {last_axes(x, shape)}));
  const Value mean = cast(moments.mean(), wide(x).dtype());
  const Value scale = cast(moments.inverse_deviation(epsilon), mean.dtype());
  Value y = normalised(x, mean, scale);
  if (gain) y = y * wide(*gain);
  return {bias ? y + wide(*bias) : y, mean, scale};
}

/// Returns the gradients of the input, the gain and the bias, as wide floats.
Values layer_norm_backward(Value gradient, Value x, const Shape& shape, Value mean, Value scale,
                           const OptionalValue& gain) {
  const Axes axes = last_axes(x, shape);
  const Value g = wide(gradient);
  const Value normal = normalised(x, wide(mean), wide(scale));
  const Value scaled = gain ? g * wide(*gain) : g;
  const auto mean_of = [&](Value terms) {
    return wide_reduce(terms, Add, axes, true) / product(shape);
  };
  const Axes batch = other_axes(axes, x.rank());
  return {(scaled - mean_of(scaled) - normal * mean_of(scaled * normal)) * wide(scale),
          reduce(g * normal, Add, batch), reduce(g, Add, batch)};
}

}  // namespace

Value softmax_backward(Value gradient, Value result, const Over& over) {
  const Value g = wide(gradient);
  return cast((g - total_along(g * wide(result), Add, over)) * wide(result), result.dtype());
}

Value softmax(Value x, const Over& over, bool zero_if_all_masked) {
  const Span span(x, over);
  // The maximum is subtracted only to keep exp in range.
  const Value top = total_along(x, Max, over);
  const Value weight = real<Exp>(below(top, x));
  const Value share = weight * span.spread(1 / span.total(weight, Add));
  const Value result = zero_if_all_masked ? where(eq(top, -HUGE_VAL), 0, share) : share;
  return with_backward(result, x, over, softmax_backward);
}

std::vector<Operator> normalisation_operators() {
  return {
      define("softmax", softmax),         define("softmax_backward", softmax_backward),
      define("log_softmax", log_softmax), define("log_softmax_backward", log_softmax_backward),
      define("layer_norm", layer_norm),   define("layer_norm_backward", layer_norm_backward),
      define("normalised", normalised),
  };
}

}  // namespace serried
