#include <numbers>

#include "operators/registry.h"
#include "primitives/derivatives.h"
#include "primitives/scalar_derivatives.h"

namespace serried {
namespace {

using enum ScalarOp;

/// Evaluates `formula` in a wide float, and rounds once to the float dtype of the tensors.
template <class Formula, class... Ts>
Value on_floats(Formula formula, const Ts&... tensors) {
  return computed_in(float_dtype({tensors...}), formula, tensors...);
}

// A smooth activation that the library offers declares its `*_backward` as its derivative, so that
// both front ends have one rule. Differentiating the formula instead would also give inf / inf, and
// so NaN, where an exponential overflows.

Value sigmoid_backward(Value gradient, Value result) {
  return on_floats([](Value g, Value y) { return g * (1 - y) * y; }, gradient, result);
}

/// Gives `result` the derivative of the logistic function at `x`.
Value as_logistic_of(Value x, Value result) {
  return with_derivative(result, {x}, [](Value y, int, Value g) { return sigmoid_backward(g, y); });
}

Value logistic(Value x) { return as_logistic_of(x, 1 / (1 + real<Exp>(-x))); }

/// Like `logistic`, but underflows gradually. For very negative x, exp(-x) overflows and `logistic`
/// gives 0, although the true result is a subnormal.
Value gradual_logistic(Value x) {
  const Value small = real<Exp>(-abs(x));
  return as_logistic_of(x, where(x < 0, small, 1) / (1 + small));
}

Value threshold(Value x, const Operand& limit, const Operand& value) {
  return where(x <= limit.as(x.graph(), x.dtype()), value.as(x.graph(), x.dtype()), x);
}

Value threshold_backward(Value gradient, Value x, const Operand& limit) {
  return where(x <= limit.as(x.graph(), x.dtype()), 0, gradient);
}

Value hardtanh(Value x, const Operand& low, const Operand& high) {
  Graph& graph = x.graph();
  return minimum(maximum(x, low.fitted_to(graph, x.dtype())), high.fitted_to(graph, x.dtype()));
}

Value hardtanh_backward(Value gradient, Value x, double low, double high) {
  return where((x <= low) | (x >= high), 0, gradient);
}

Value leaky_relu(Value x, double slope) { return where(x > 0, x, x * slope); }

Value leaky_relu_backward(Value gradient, Value x, double slope, bool /*x_is_result*/) {
  return where(x > 0, gradient, gradient * slope);
}

Value elu(Value input, double alpha, double scale, double input_scale) {
  return on_floats(
      [&](Value x) {
        return where(x > 0, x * scale, real<Expm1>(x * input_scale) * (alpha * scale));
      },
      input);
}

Value elu_backward(Value gradient, double alpha, double scale, double input_scale, bool is_result,
                   Value input_or_result) {
  return on_floats(
      [&](Value g, Value x) {
        const Value slope =
            is_result ? x + alpha * scale : real<Exp>(x * input_scale) * (alpha * scale);
        return where(x <= 0, g * input_scale * slope, g * scale);
      },
      gradient, input_or_result);
}

Value softplus_backward(Value gradient, Value input, double beta, double limit) {
  return on_floats(
      [&](Value g, Value x) { return where(x * beta > limit, g, g * gradual_logistic(x * beta)); },
      gradient, input);
}

Value softplus(Value input, double beta, double limit) {
  return on_floats(
      [&](Value x) {
        const Value y = where(x * beta > limit, x, real<Log1p>(real<Exp>(x * beta)) / beta);
        return with_derivative(
            y, {x}, [=](Value, int, Value g) { return softplus_backward(g, x, beta, limit); });
      },
      input);
}

constexpr double kSqrtHalf = std::numbers::sqrt2 / 2;
constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

// Computes 2 Phi(x) - 1, or its tanh approximation, where Phi is the normal distribution function.
Value gelu_gate(Value x, const std::string& approximation) {
  if (approximation == "none") return real<Erf>(x * kSqrtHalf);
  if (approximation != "tanh") x.graph().reject("the approximation must be 'none' or 'tanh'");
  return real<Tanh>((x + x * x * x * kGeluCubic) * kSqrtTwoOverPi);
}

Value gelu_backward(Value gradient, Value input, const std::string& approximation) {
  return on_floats(
      [&](Value g, Value x) {
        const Value gate = gelu_gate(x, approximation);
        const Value slope = approximation == "none"
                                ? real<Exp>(x * x * -0.5)
                                : (1 - gate * gate) * (1 + x * x * (3 * kGeluCubic));
        return g * 0.5 * (1 + gate + x * slope * kSqrtTwoOverPi);
      },
      gradient, input);
}

Value gelu(Value input, const std::string& approximation) {
  return on_floats(
      [&](Value x) {
        return with_derivative(
            x * 0.5 * (1 + gelu_gate(x, approximation)), {x},
            [=](Value, int, Value g) { return gelu_backward(g, x, approximation); });
      },
      input);
}

Value silu_backward(Value gradient, Value input) {
  return on_floats([](Value g, Value x) { return g * logistic(x) * (1 + x * (1 - logistic(x))); },
                   gradient, input);
}

Value silu(Value input) {
  return on_floats(
      [](Value x) {
        return with_derivative(x / (1 + real<Exp>(-x)), {x},
                               [=](Value, int, Value g) { return silu_backward(g, x); });
      },
      input);
}

Value tanh_backward(Value gradient, Value result) {
  return on_floats(tanh_derivative, gradient, result);
}

}  // namespace

std::vector<Operator> activation_operators() {
  return {
      define("relu", [](Value x) { return maximum(x, 0); }),
      define("threshold", threshold),
      define("threshold_backward", threshold_backward),
      define("hardtanh", hardtanh),
      define("hardtanh_backward", hardtanh_backward),
      define("leaky_relu", leaky_relu),
      define("leaky_relu_backward", leaky_relu_backward),
      define("elu", elu),
      define("elu_backward", elu_backward),
      define("softplus", softplus),
      define("softplus_backward", softplus_backward),
      define("gelu", gelu),
      define("gelu_backward", gelu_backward),
      define("silu", silu),
      define("silu_backward", silu_backward),
      define("sigmoid", [](Value x) { return on_floats(logistic, x); }),
      define("sigmoid_backward", sigmoid_backward),
      define("tanh_backward", tanh_backward),
  };
}

}  // namespace serried
