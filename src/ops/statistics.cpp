#include "ops/statistics.h"

#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/derivatives.h"
#include "ops/reductions.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

// Distances from the mean of one part in n have squares that add up to at most n times those from
// the true mean, whatever the data. So such a centre costs three bits of precision and of range, at
// worst.
constexpr int kSampledParts = 8;

Value wide_float(Value x) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return widen(x);
}

/// The variance or its root, and the mean.
Values variance(Value x, const Over& over, const Operand& correction, bool keep_axes, bool root) {
  const Span span(x, over);
  const auto [mean, squares] = moments_of(wide_float(x), span);
  const Value count = span.count().as(x.graph(), x.graph().widest_float);
  const Value spread = squares / cast(maximum(count - correction, 0), squares.dtype());
  return {cast(span.finished(root ? real<Sqrt>(spread) : spread, keep_axes), x.dtype()),
          cast(span.finished(mean, keep_axes), x.dtype())};
}

Value logsumexp(Value x, const Over& over, bool keep_axes) {
  x = cast(x, float_dtype({x}));
  const Span span(x, over);
  const Value top = detached(span.total(x, Max));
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
    if (order == 1) return total(size);
    return order == 2 ? real<Sqrt>(total(size * size))
                      : power(total(power(size, order)), 1 / order);
  }();
  return cast(span.finished(norm, keep_axes), x.dtype());
}

}  // namespace

// Two passes, so that a large mean costs no digits. The second also makes up for its rounding.
Moments moments_of(Value x, const Span& span) {
  const Operand count = span.count();
  const Value mean = span.total(x, Add) / count;
  // With that correction, the result does not depend on where distances are measured from.
  const auto sample = span.sample(x, kSampledParts);
  const Value centre =
      sample ? span.total(*sample, Add) / (product(picked(sample->shape(), span.axes()))) : mean;
  const Value distance = x - span.spread(detached(centre));
  const Value excess = span.total(distance, Add);
  const Value squares = span.total(distance * distance, Add);
  // Squares that overflow are infinite, but the distance from an infinite mean is NaN.
  const Value unbounded = sample ? where(abs(mean) < HUGE_VAL, squares, std::nan("")) : squares;
  return {mean,
          where(squares < HUGE_VAL, maximum(squares - excess / count * excess, 0), unbounded)};
}

std::vector<Operator> statistics_operators() {
  return {define("variance", variance), define("logsumexp", logsumexp),
          define("vector_norm", vector_norm)};
}

}  // namespace serried
