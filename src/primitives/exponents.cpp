#include "primitives/exponents.h"

#include <cmath>
#include <numbers>

#include "primitives/arithmetic.h"

namespace serried {
namespace {

using enum ScalarOp;

/// How a wide float is laid out in its bits.
struct Format {
  explicit Format(DType dtype)
      : fraction_bits(dtype == DType::F32 ? 23 : 52),
        bias(dtype == DType::F32 ? 127 : 1023),
        integers(dtype_after(Bitcast, dtype)) {}

  int fraction_bits;
  int bias;
  DType integers;
};

Value clamped(Value n, int limit) { return minimum(maximum(n, -limit), limit); }

// Uses the series of ln(s) = 2 atanh((s - 1) / (s + 1)), with an error of about 1e-12 in float64.
// The summed error of a product then stays below one half for more factors than fit in memory.
Value log2_of_significand(Value significand) {
  const Value z = (abs(significand) - 1) / (abs(significand) + 1);
  Operand series = 1.0 / 13;
  for (int power = 11; power > 0; power -= 2) series = z * z * series + 1.0 / power;
  return z * series * (2 * std::numbers::log2e);
}

}  // namespace

Decomposed decomposed(Value x) {
  const Format format(x.dtype());
  const int places = format.fraction_bits;
  // A subnormal is first scaled up into the normal range, and its exponent is corrected at the end.
  const Value is_subnormal = abs(x) < std::ldexp(1, 1 - format.bias);
  const Value size = abs(where(is_subnormal, x * std::ldexp(1, places), x));
  const Value least = Operand(std::numbers::sqrt2 / 2).as(x.graph(), x.dtype());
  const Value bits = map(Bitcast, {size});
  // Subtracting the bits of sqrt(1/2), rather than those of 1, centres the significand on 1.
  const Value exponent = binary(ShiftRight, bits - map(Bitcast, {least}), places);
  const Value scaled = map(Bitcast, {bits - binary(ShiftLeft, exponent, places)});
  return {where((size > 0) & (size < HUGE_VAL), map(CopySign, {scaled, x}), x),
          cast(where(is_subnormal, exponent - places, exponent), DType::I64)};
}

Value power_of_two(Value n, DType dtype) {
  const Format format(dtype);
  const Value field = cast(clamped(n, format.bias - 1) + format.bias, format.integers);
  return map(Bitcast, {binary(ShiftLeft, field, format.fraction_bits)});
}

Value ldexp(Value x, Value n) {
  const auto [significand, exponent] = decomposed(x);
  const int bias = Format(x.dtype()).bias;
  // 2^total may be out of range, so it is applied in two halves that are both normal floats. Only
  // the second multiplication can round.
  const Value total = clamped(exponent + clamped(n, 4 * bias), 3 * bias / 2);
  const Value half = binary(ShiftRight, total, 1);
  return significand * power_of_two(half, x.dtype()) * power_of_two(total - half, x.dtype());
}

Product Product::of(Value x) {
  const auto [significand, exponent] = decomposed(widen(x));
  const Value wide = cast(significand, x.graph().widest_float);
  return {wide, exponent, log2_of_significand(wide)};
}

Product Product::aggregated(const Aggregate& aggregate) const {
  return {aggregate(significand_, MulSignificands), aggregate(exponent_, Add),
          aggregate(logarithm_, Add)};
}

Product Product::operator*(const Product& other) const {
  return {map(MulSignificands, {significand_, other.significand_}), exponent_ + other.exponent_,
          logarithm_ + other.logarithm_};
}

Value Product::rounded_to(DType dtype) const {
  const Value carried = real<Round>(logarithm_ - log2_of_significand(significand_));
  return cast(ldexp(significand_, exponent_ + cast(carried, DType::I64)), dtype);
}

int64_t most_short_factors(const Graph& graph) { return Format(graph.widest_float).bias * 3 / 2; }

Value short_product(Value x, Value factor, const Product::Aggregate& aggregate) {
  const DType wide = x.graph().widest_float;
  const Decomposed terms = decomposed(x);
  const Decomposed first = decomposed(widen(factor));
  const Value significand =
      aggregate(cast(terms.significand, wide), Mul) * cast(first.significand, wide);
  return cast(ldexp(significand, aggregate(terms.exponent, Add) + first.exponent), x.dtype());
}

}  // namespace serried
