#include "backends/llvm/vector_math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/llvm/math_libraries.h"

namespace serried::cpu {
namespace {

// Minimax coefficients from tools/fit_polynomials.py, lowest power first.
constexpr std::array kExp{0.49999997, 0.16666538, 0.04166723, 0.0083672255, 0.0013881946};
constexpr std::array kLog{-0.49999988, 0.33333328,  -0.25001606, 0.20001882,  -0.16608389,
                          0.14183292,  -0.13250506, 0.128976,    -0.075941406};
constexpr std::array kSin{-0.16666654, 0.00833209, -0.0001950524};
constexpr std::array kCos{0.041666646, -0.0013887251, 2.4424924e-05};
constexpr std::array kErf{-0.12837921,    -0.63661647,   -0.102814406, 0.019321704,
                          -0.00020570029, -0.0012517576, 0.0003810044, -4.0708426e-05};
constexpr std::array kExpDouble{
    0.5000000000000006,    0.1666666666666658,     0.04166666666657051,    0.008333333333395431,
    0.0013888888933910747, 0.00019841269708428016, 2.4801502206029894e-05, 2.755741413231509e-06,
    2.762733244298275e-07, 2.505279162774612e-08};
constexpr std::array kLogDouble{0.6666666666666735,  0.399999999994086,   0.28571428743966365,
                                0.22222198391453085, 0.18183574683833667, 0.15313764179079845,
                                0.14799014165054136};
constexpr std::array kErfDouble{
    -0.12837916709551245,    -0.6366197723676292,     -0.10277260329899142,
    0.01912844693777872,     0.00020919554343999363,  -0.0016962128803651524,
    0.0005901584881705095,   -2.599586789654421e-05,  -6.418665145575868e-05,
    2.912614706188064e-05,   -2.506620828710105e-06,  -3.894896790066929e-06,
    2.726677790381033e-06,   -1.0653694531048466e-06, 2.941571358431766e-07,
    -6.256077017603644e-08,  1.1604264675566752e-08,  -2.299661449331373e-09,
    5.079177448045597e-10,   -1.0109301875044561e-10, 1.5058053598469705e-11,
    -1.5069614407755037e-12, 8.988071179324093e-14,   -2.415677499473728e-15};

/// What the exponential functions need to know of a dtype.
struct Format {
  int mantissa_bits;
  int exponent_bias;
  double normal_up_to;  // the argument up to which exp(x) and exp(-x) are normal
  double zero_below;    // exp(x) rounds to zero below this
  double lost_below;    // exp(x) is lost in a sum with 1 below this
  double finite_up_to;  // a whole number; the exponential of the next one is infinite
  double erf_limit;     // erf(x) rounds to 1 from here on
  llvm::ArrayRef<double> exp;
  llvm::ArrayRef<double> erf;

  /// Adding this to a small value rounds it to an integer, which ends up in the sum's low bits.
  double rounder() const { return std::ldexp(1.5, mantissa_bits); }
};
constexpr Format kSingle{23, 127, 86, -104, -20, 88, 4, kExp, kErf};
constexpr Format kDouble{52, 1023, 706, -746, -40, 709, 6, kExpDouble, kErfDouble};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The sine and cosine of larger angles are taken in float64.
constexpr double kLargestReducedAngle = 32768;

constexpr double single(double x) { return static_cast<float>(x); }
/// The error of rounding `x` to float32, so that `single(x) + rest(x)` is `x`.
constexpr double rest(double x) { return x - single(x); }
constexpr double kPiBeyondDouble = 1.2246467991473532e-16;  // pi minus its nearest double
constexpr double kLn2BeyondDouble = 2.3190468138462996e-17;

/// A number with more digits than a double has.
struct Long {
  double high;
  double low;
};
/// The logarithms of 2 and of e in some base.
struct Base {
  Long of_two;
  Long of_e;
};
constexpr Base kNatural{{std::numbers::ln2, kLn2BeyondDouble}, {1, 0}};
constexpr Base kBinary{{1, 0}, {std::numbers::log2e, 2.0355273740931033e-17}};
constexpr Base kDecimal{{0.3010299956639812, -2.8037281277851704e-18},
                        {std::numbers::log10e, 1.098319650216765e-17}};

/// Expands math functions inline, for one scalar or vector type. The sine and the cosine take
/// only float32. Most reduce the argument to a small range and evaluate a polynomial
/// there. Rare arguments are handled behind a branch.
class Expander {
 public:
  using V = llvm::Value*;

  Expander(Builder& builder, llvm::Type* type)
      : b_(builder),
        floats_(type),
        integers_(type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()))),
        is_single_(type->getScalarType()->isFloatTy()),
        format_(is_single_ ? kSingle : kDouble) {}

  V exp(V x) {
    const auto [exponent, fraction] = reduced_by_ln2(x, format_.exponent_bias);
    V power = with_exponent(exponent);
    return with_slow_path(b_, b_.CreateFreeze(less(of(format_.normal_up_to), abs(x))),
                          fma(fraction, power, power), [&] { return any_exp(x); });
  }

  // The slow path of `exp`, which also handles overflow and underflow. It gives the same bits as
  // the fast path where both apply, so that one lane cannot change the result of another.
  V any_exp(V x) {
    // A product that underflows takes some processors a hundred cycles, and masks produce many
    // arguments whose result is zero. They are replaced by one for which both powers of two below
    // are exactly zero, so that nothing underflows.
    V least = of(-2 * format_.exponent_bias * std::numbers::ln2);
    x = select(less(x, of(format_.zero_below)), least, at_most(format_.finite_up_to + 1, x));
    const auto [exponents, fraction] = reduced_by_ln2(x, 2 * format_.exponent_bias);
    // Multiply by 2^n in two halves, so that the result can be subnormal or infinite.
    V half = b_.CreateLShr(exponents, 1);
    V power = with_exponent(half);
    return mul(fma(fraction, power, power), with_exponent(b_.CreateSub(exponents, half)));
  }

  V expm1(V x) {
    // Compute half of the result and double it, because 2^n may be just out of range.
    const auto [exponent, fraction] = reduced_by_ln2(
        clamped(x, format_.lost_below, format_.finite_up_to + 1), format_.exponent_bias - 1);
    V power = with_exponent(exponent);
    V twice = mul(fma(fraction, power, sub(power, of(0.5))), of(2));
    return select(is_tiny(x), x, twice);
  }

  V log(V x, const Base& base = kNatural) {
    V is_subnormal = less(x, of(std::ldexp(1, 1 - format_.exponent_bias)));
    V bits = bits_of(select(is_subnormal, mul(x, of(std::ldexp(1, format_.mantissa_bits))), x));
    // Write x = 2^e * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). The exponent stays biased,
    // and so is never negative, which lets it be read as the low bits of a float.
    V shifted =
        b_.CreateAdd(bits, b_.CreateSub(bits_of(of(1)), bits_of(of(std::numbers::sqrt2 / 2))));
    V biased = b_.CreateLShr(shifted, format_.mantissa_bits);
    V scale = b_.CreateSub(b_.CreateShl(biased, format_.mantissa_bits), bits_of(of(1)));
    V f = sub(float_of(b_.CreateSub(bits, scale)), of(1));
    const double bias = format_.rounder() + format_.exponent_bias;
    V e = sub(float_of(b_.CreateOr(biased, bits_of(of(format_.rounder())))),
              select(is_subnormal, of(bias + format_.mantissa_bits), of(bias)));
    V result = in_base(base, e, f, log1p_less_argument(f));
    V at_edge = select(b_.CreateFCmpOEQ(x, of(0)), of(-kInfinity), of(std::nan("")));
    return select(less(of(0), x), select(less(x, of(kInfinity)), result, x), at_edge);
  }

  // This is log(1 + x), plus a first-order correction for what rounding the sum has lost.
  V log1p(V x) {
    V sum = add(x, of(1));
    V lost = b_.CreateFDiv(sub(x, sub(sum, of(1))), sum);
    V is_ordinary = b_.CreateAnd(less(of(0), sum), less(sum, of(kInfinity)));
    return select(is_tiny(x), x, add(log(sum), select(is_ordinary, lost, of(0))));
  }

  // With g = expm1(2|x|), tanh|x| = g / (g + 2).
  V tanh(V x) {
    V grown = expm1(at_most(-format_.lost_below, mul(abs(x), of(2))));
    return with_sign_of(x, b_.CreateFDiv(grown, add(grown, of(2))));
  }

  // With g = expm1|x|, 2 sinh|x| = g + g / (g + 1), which does not cancel near 0.
  V sinh(V x) {
    V grown = expm1(abs(x));
    V twice = add(grown, b_.CreateFDiv(grown, add(grown, of(1))));
    return scalar_where(b_, less(of(format_.finite_up_to), abs(x)), ScalarOp::Sinh, {x},
                        with_sign_of(x, mul(twice, of(0.5))));
  }

  V cosh(V x) {
    V grown = exp(abs(x));
    return scalar_where(b_, less(of(format_.finite_up_to), abs(x)), ScalarOp::Cosh, {x},
                        fma(grown, of(0.5), b_.CreateFDiv(of(0.5), grown)));
  }

  // Computes erf(x) as -expm1(log(erfc(x))), with a polynomial for the logarithm. In this form a
  // single formula is accurate both where the result is near 0 and where it is near 1.
  V erf(V x) {
    V size = at_most(format_.erf_limit, abs(x));
    V log_erfc = fma(size, polynomial(size, format_.erf), b_.CreateFNeg(size));
    const auto [exponent, fraction] = reduced_by_ln2(log_erfc, format_.exponent_bias);
    V power = with_exponent(exponent);
    return with_sign_of(x, fma(fraction, power, sub(power, of(1))));
  }

  // Reduces |x| to k * pi / 2 + r, and uses the low two bits of k to pick sin(r) or cos(r) and the
  // sign. Near a peak the result is 1 minus a small term, so its magnitude never exceeds 1.
  V sin_or_cos(ScalarOp op, V x) {
    const bool is_sine = op == ScalarOp::Sin;
    // The cosine is the sine a quadrant later.
    const double rounder = format_.rounder() + (is_sine ? 0 : 1);
    V size = abs(x);
    V rounded = fma(size, of(2 * std::numbers::inv_pi), of(rounder));
    V quadrants = sub(rounded, of(rounder));
    V r = size;
    constexpr double kPi = std::numbers::pi;
    // Subtract k * pi / 2 in three float32 parts (Cody-Waite), to keep r accurate as it cancels.
    for (const double part : {kPi, rest(kPi), rest(rest(kPi)) + kPiBeyondDouble})
      r = fma(quadrants, of(-part / 2), r);
    V square = mul(r, r);
    V sine = fma(mul(r, square), polynomial(square, kSin), r);
    V cosine = fma(square, fma(square, polynomial(square, kCos), of(-0.5)), of(1));
    V is_odd = b_.CreateIsNeg(b_.CreateShl(bits_of(rounded), 31));
    V flips = b_.CreateShl(b_.CreateLShr(bits_of(rounded), 1), 31);
    if (is_sine) flips = b_.CreateXor(flips, b_.CreateXor(bits_of(x), bits_of(size)));
    V usual = float_of(b_.CreateXor(bits_of(select(is_odd, cosine, sine)), flips));
    V is_large = b_.CreateFreeze(less(of(kLargestReducedAngle), size));
    return with_slow_path(b_, is_large, usual, [&] {
      V wide = b_.CreateFPExt(x, floats_->getWithNewType(b_.getDoubleTy()));
      return select(is_large, b_.CreateFPTrunc(call_sleef(b_, op, {wide}), floats_), usual);
    });
  }

  // The squares are taken in float64, where they can neither overflow nor underflow. As in C, an
  // infinite operand gives infinity even if the other is NaN.
  V hypot(V x, V y) {
    if (!is_single_) return hypot_of_doubles(x, y);
    llvm::Type* wide = floats_->getWithNewType(b_.getDoubleTy());
    const auto square = [&](V value) {
      return mul(b_.CreateFPExt(value, wide), b_.CreateFPExt(value, wide));
    };
    V first = square(x);
    V root = b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, add(first, square(y)));
    V is_infinite = b_.CreateFCmpOEQ(abs(x), of(kInfinity));
    is_infinite = b_.CreateOr(is_infinite, b_.CreateFCmpOEQ(abs(y), of(kInfinity)));
    return select(is_infinite, of(kInfinity), b_.CreateFPTrunc(root, floats_));
  }

 private:
  // A polynomial in f would need too many terms for float64. But log(1 + f) is 2 atanh(s) with
  // s = f / (2 + f), whose series has only odd powers.
  V log1p_less_argument(V f) {
    if (is_single_) return mul(mul(f, f), polynomial(f, kLog));
    V s = b_.CreateFDiv(f, add(f, of(2)));
    V square = mul(s, s);
    V half_square = mul(mul(f, f), of(0.5));
    return fma(s, fma(square, polynomial(square, kLogDouble), half_square),
               b_.CreateFNeg(half_square));
  }

  // Computes e * log(2) + (f + small) * log(e). For other bases than e, the rounding errors are
  // carried along, so that the logarithm of a power of the base is a whole number.
  V in_base(const Base& base, V e, V f, V small) {
    const auto low = [&](Long x) { return of(is_single_ ? rest(x.high) : x.low); };
    V of_two = of(base.of_two.high);
    if (base.of_e.high == 1) return fma(e, of_two, add(f, fma(e, low(base.of_two), small)));
    V of_e = of(base.of_e.high);
    V part = mul(f, of_e);
    V lost = fma(small, of_e, fma(f, low(base.of_e), fma(f, of_e, b_.CreateFNeg(part))));
    V sum = fma(e, of_two, part);
    lost = add(lost, add(fma(e, of_two, b_.CreateFNeg(sum)), part));
    return add(sum, base.of_two.high == 1 ? lost : fma(e, low(base.of_two), lost));
  }

  V hypot_of_doubles(V x, V y) {
    V sum = fma(x, x, mul(y, y));
    V is_zero = b_.CreateFCmpOEQ(add(abs(x), abs(y)), of(0));
    V is_usual =
        b_.CreateAnd(b_.CreateOr(less(of(0x1p-900), sum), is_zero), less(sum, of(kInfinity)));
    V root = b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, sum);
    return with_slow_path(b_, b_.CreateFreeze(b_.CreateNot(is_usual)), root, [&] {
      return select(is_usual, root, call_sleef(b_, ScalarOp::Hypot, {x, y}));
    });
  }

  V of(double value) { return llvm::ConstantFP::get(floats_, is_single_ ? single(value) : value); }

  V bits_of(V x) { return b_.CreateBitCast(x, integers_); }
  V float_of(V bits) { return b_.CreateBitCast(bits, floats_); }
  V add(V x, V y) { return b_.CreateFAdd(x, y); }
  V sub(V x, V y) { return b_.CreateFSub(x, y); }
  V mul(V x, V y) { return b_.CreateFMul(x, y); }
  V fma(V x, V y, V z) { return b_.CreateIntrinsic(llvm::Intrinsic::fma, {floats_}, {x, y, z}); }
  V abs(V x) { return b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  V with_sign_of(V x, V size) { return b_.CreateCopySign(size, x); }
  V less(V x, V y) { return b_.CreateFCmpOLT(x, y); }
  V is_tiny(V x) { return less(abs(x), of(std::ldexp(0.25, -format_.mantissa_bits))); }
  V select(V condition, V x, V y) { return b_.CreateSelect(condition, x, y); }
  // The power of two whose biased exponent is in the low bits of the argument.
  V with_exponent(V low_bits) { return float_of(b_.CreateShl(low_bits, format_.mantissa_bits)); }

  // These clamps let a NaN pass through.
  V at_most(double high, V x) { return select(less(of(high), x), of(high), x); }
  V clamped(V x, double low, double high) {
    return at_most(high, select(less(x, of(low)), of(low), x));
  }

  V polynomial(V x, llvm::ArrayRef<double> coefficients) {
    V sum = of(coefficients.back());
    for (const double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = fma(sum, x, of(coefficient));
    return sum;
  }

  // Finds the integer n and the fraction for which exp(x) = 2^n * (1 + fraction). Returns an
  // integer with n + bias in its low bits, and the fraction.
  std::pair<V, V> reduced_by_ln2(V x, int bias) {
    V rounded = fma(x, of(std::numbers::log2e), of(format_.rounder() + bias));
    V n = sub(rounded, of(format_.rounder() + bias));
    const double beyond = is_single_ ? rest(std::numbers::ln2) : kLn2BeyondDouble;
    V r = fma(n, of(-beyond), fma(n, of(-std::numbers::ln2), x));
    V square = mul(r, r);
    V fraction = fma(square, polynomial(r, format_.exp), r);
    return {bits_of(rounded), fraction};
  }

  Builder& b_;
  llvm::Type* floats_;
  llvm::Type* integers_;
  bool is_single_;
  const Format& format_;
};

llvm::Value* number_like(llvm::Value* x, double value) {
  return llvm::ConstantFP::get(x->getType(), value);
}

// As long as the quotient has fewer digits than the dtype, its truncation is right or one too
// large. A fused multiply-add then leaves the exact remainder, or that less the divisor.
llvm::Value* remainder(Builder& b, llvm::Value* x, llvm::Value* y) {
  llvm::Value* dividend = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  llvm::Value* divisor = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, y);
  llvm::Value* quotient =
      b.CreateUnaryIntrinsic(llvm::Intrinsic::trunc, b.CreateFDiv(dividend, divisor));
  llvm::Value* rest = b.CreateIntrinsic(llvm::Intrinsic::fma, {x->getType()},
                                        {b.CreateFNeg(quotient), divisor, dividend});
  llvm::Value* exact =
      b.CreateSelect(b.CreateFCmpOLT(rest, number_like(x, 0)), b.CreateFAdd(rest, divisor), rest);
  const int digits = x->getType()->getScalarType()->getFPMantissaWidth();
  // The test fails for NaN too, which an infinite or zero operand leaves in `rest`.
  llvm::Value* is_usual =
      b.CreateAnd(b.CreateFCmpOLT(quotient, number_like(x, std::ldexp(1, digits - 1))),
                  b.CreateFCmpORD(rest, rest));
  llvm::Value* usual = b.CreateCopySign(exact, x);
  return with_slow_path(b, b.CreateFreeze(b.CreateNot(is_usual)), usual, [&] {
    return b.CreateSelect(is_usual, usual, call_sleef(b, ScalarOp::Rem, {x, y}));
  });
}

// Equal operands are a special case, because the difference of two equal infinities is NaN.
llvm::Value* log_add_exp(Builder& b, llvm::Value* x, llvm::Value* y) {
  llvm::Value* distance = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, b.CreateFSub(x, y));
  llvm::Value* gap =
      b.CreateSelect(b.CreateFCmpOEQ(x, y), number_like(x, 0), b.CreateFNeg(distance));
  llvm::Value* excess = emit_math(b, ScalarOp::Log1p, {emit_math(b, ScalarOp::Exp, {gap})});
  return b.CreateFAdd(b.CreateSelect(b.CreateFCmpOLT(x, y), y, x), excess);
}

}  // namespace

llvm::Value* emit_math(Builder& builder, ScalarOp op, llvm::ArrayRef<llvm::Value*> operands) {
  llvm::Value* x = operands[0];
  if (op == ScalarOp::Rem) return remainder(builder, x, operands[1]);
  if (op == ScalarOp::LogAddExp) return log_add_exp(builder, x, operands[1]);
  Expander expander(builder, x->getType());
  switch (op) {
    case ScalarOp::Exp: return expander.exp(x);
    case ScalarOp::Expm1: return expander.expm1(x);
    case ScalarOp::Tanh: return expander.tanh(x);
    case ScalarOp::Sinh: return expander.sinh(x);
    case ScalarOp::Cosh: return expander.cosh(x);
    case ScalarOp::Erf: return expander.erf(x);
    case ScalarOp::Log: return expander.log(x);
    case ScalarOp::Log2: return expander.log(x, kBinary);
    case ScalarOp::Log10: return expander.log(x, kDecimal);
    case ScalarOp::Log1p: return expander.log1p(x);
    case ScalarOp::Hypot: return expander.hypot(x, operands[1]);
    default: break;
  }
  const bool is_single = x->getType()->getScalarType()->isFloatTy();
  return is_single && (op == ScalarOp::Sin || op == ScalarOp::Cos)
             ? expander.sin_or_cos(op, x)
             : call_sleef(builder, op, operands);
}

}  // namespace serried::cpu
