#include "primitives/scalar_derivatives.h"

#include <numbers>

#include "primitives/arithmetic.h"
#include "primitives/creation.h"

namespace serried {
namespace {

using enum ScalarOp;

constexpr double kSlopeOfErf = 2 * std::numbers::inv_sqrtpi;

Value with_sign_of(Value x, Value g) { return where(x > 0, g, where(x < 0, -g, 0)); }

/// Computes x / radius^2 by two divisions, because the square may overflow or underflow. The result
/// is zero at the origin.
Value over_squared(Value x, Value radius) {
  const Value divisor = where(eq(radius, 0), 1, radius);
  return x / divisor / divisor;
}

Value of_one_operand(ScalarOp op, Value x, Value result, Value g) {
  // clang-format off
  switch (op) {
    case Cast: return g;
    case Neg: return -g;
    case Abs: return with_sign_of(x, g);
    case Floor: case Ceil: case Trunc: case Round: return zeros_like(x);
    case Sqrt: return g / (2 * result);
    case Exp: return g * result;
    case Exp2: return g * result * std::numbers::ln2;
    case Expm1: return g * real<Exp>(x);
    case Log: return g / x;
    case Log2: return g / (x * std::numbers::ln2);
    case Log10: return g / (x * std::numbers::ln10);
    case Log1p: return g / (1 + x);
    case Sin: return g * real<Cos>(x);
    case Cos: return g * -real<Sin>(x);
    case Tan: return g * (1 + result * result);
    case Asin: return g / real<Sqrt>((1 - x) * (1 + x));
    case Acos: return -g / real<Sqrt>((1 - x) * (1 + x));
    case Atan: return g / (1 + x * x);
    case Sinh: return g * real<Cosh>(x);
    case Cosh: return g * real<Sinh>(x);
    case Tanh: return tanh_derivative(g, result);
    case Asinh: return g / map(Hypot, {x, Operand(1).as(x.graph(), x.dtype())});
    case Acosh: return g / real<Sqrt>(x - 1) / real<Sqrt>(x + 1);
    case Atanh: return g / ((1 - x) * (1 + x));
    case Erf: return g * kSlopeOfErf * real<Exp>(-(x * x));
    case Erfc: return g * -kSlopeOfErf * real<Exp>(-(x * x));
    default: throw InternalError("an operation has no derivative");
  }
  // clang-format on
}

/// The cotangent of the operand `own`, given the cotangent `g` of the result. As in PyTorch, the
/// operands of Min and Max share the gradient equally in a tie.
Value of_two_operands(ScalarOp op, Value own, Value other, bool is_first, Value result, Value g) {
  // clang-format off
  switch (op) {
    case Add: return g;
    case Sub: return is_first ? g : -g;
    case Mul: return g * other;
    case Div: return is_first ? g / other : -(g / own) * result;
    case Rem: return is_first ? g : -g * real<Round>((other - result) / own);
    case Min: return where(own > other, 0, where(eq(own, other), g / 2, g));
    case Max: return where(own < other, 0, where(eq(own, other), g / 2, g));
    case CopySign: return is_first ? with_sign_of(own, with_sign_of(result, g)) : zeros_like(own);
    case Atan2: return (is_first ? g : -g) * over_squared(other, map(Hypot, {own, other}));
    case Hypot: return g * (own / result);
    case LogAddExp: return g / (1 + real<Exp>(other - own));
    case Pow:
      if (is_first) return where(eq(other, 0), 0, g * other * map(Pow, {own, other - 1}));
      return where(eq(other, 0) & (own >= 0), 0, g * result * real<Log>(other));
    default: throw InternalError("an operation has no derivative");
  }
  // clang-format on
}

}  // namespace

Value tanh_derivative(Value cotangent, Value result) { return cotangent * (1 - result * result); }

Value map_derivative(Value result, int operand, Value cotangent) {
  const auto op = result->get(attr::kOp);
  const Value own = result.operand(operand);
  if (op == Select) {
    return operand == 1 ? where(result.operand(0), cotangent, 0)
                        : where(result.operand(0), 0, cotangent);
  }
  if (info_of(op).arity == 1) return of_one_operand(op, own, result, cotangent);
  return of_two_operands(op, own, result.operand(1 - operand), operand == 0, result, cotangent);
}

}  // namespace serried
