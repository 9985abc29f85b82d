#include "ops/statistics.h"

#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/reductions.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Value wide_float(Value x) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return cast(x, widened(x.dtype()));
}

Value as_result(Value wide, Value x, const Axes& axes, bool keep_axes) {
  return cast(keep_axes ? wide : restricted(wide, other_axes(axes, x.rank())), x.dtype());
}

/// The variance or its root, and the mean.
Values variance(Value x, const OptionalAxes& given, const Operand& correction, bool keep_axes,
                bool root) {
  const Axes axes = reduced_axes(x, given);
  const auto [mean, squares] = moments_of(wide_float(x), axes);
  const Value count = cast(size_value(x.graph(), product(picked(x.shape(), axes))), DType::F64);
  const Value spread = squares / cast(maximum(count - correction, 0), squares.dtype());
  return {as_result(root ? real<Sqrt>(spread) : spread, x, axes, keep_axes),
          as_result(mean, x, axes, keep_axes)};
}

Value logsumexp(Value x, const OptionalAxes& given, bool keep_axes) {
  x = cast(x, float_dtype({x}));
  const Axes axes = reduced_axes(x, given);
  const Value top = wide_reduce(x, Max, axes, true);
  const Value shift = where(eq(abs(top), HUGE_VAL), 0, top);
  const Value total = wide_reduce(real<Exp>(wide_float(x) - shift), Add, axes, true);
  return as_result(real<Log>(total) + shift, x, axes, keep_axes);
}

Value vector_norm(Value x, double order, const OptionalAxes& given, bool keep_axes,
                  std::optional<DType> dtype) {
  x = cast(x, dtype.value_or(x.dtype()));
  const Axes axes = reduced_axes(x, given);
  const Value size = abs(wide_float(x));
  const auto total = [&](Value terms, ScalarOp op = Add) {
    return wide_reduce(terms, op, axes, true);
  };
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
  return as_result(norm, x, axes, keep_axes);
}

}  // namespace

// Two passes, so that a large mean costs no digits. The second also makes up for its rounding.
Moments moments_of(Value x, const Axes& axes) {
  const Size count = product(picked(x.shape(), axes));
  const Value mean = wide_reduce(x, Add, axes, true) / count;
  const Value distance = x - mean;
  const Value excess = wide_reduce(distance, Add, axes, true);
  const Value squares = wide_reduce(distance * distance, Add, axes, true);
  return {mean, where(squares < HUGE_VAL, maximum(squares - excess / count * excess, 0), squares)};
}

std::vector<Operator> statistics_operators() {
  return {define("variance", variance), define("logsumexp", logsumexp),
          define("vector_norm", vector_norm)};
}

}  // namespace serried
