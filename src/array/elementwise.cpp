#include <cmath>

#include "array/levels.h"
#include "array/operators.h"
#include "core/scoped_assignment.h"
#include "primitives/checks.h"
#include "primitives/derivatives.h"
#include "primitives/views.h"

namespace serried {
namespace {

using Definition = std::function<Value(Graph&, std::vector<Argument>)>;

/// As in NumPy, an integer scalar that does not fit the result's dtype is an error, rather than
/// wrapping around.
void require_fitting(const Array& number, DType dtype) {
  if (!is_integer(number.dtype()) || !is_integer(dtype) || dtype == DType::I64) return;
  const Value fits = eq(cast(cast(number.values, dtype), DType::I64), number.values);
  check(fits, {fmt::format("{{}} does not fit in {}", name_of(dtype)), {number.values}});
}

/// Compares integers by value. If an operand may not fit the promoted dtype, both are compared as
/// i64, so that `x < 300` is true for any u8 `x`.
template <ScalarOp Op, bool Swapped = false>
Value comparison(const Operand& a, const Operand& b) {
  const DType dtype = result_dtype({a, b});
  const auto fits = [&](const Operand& x) {
    const Scalar* known = x.number();
    return known != nullptr ? known->cast(dtype).integer() == known->integer()
                            : promote(x.dtype(), dtype) == dtype;
  };
  const auto exact = [&](const Operand& x) {
    return is_float(dtype) || (fits(a) && fits(b)) ? x
                                                   : Operand(x.as(graph_of({a, b}), DType::I64));
  };
  return binary(Op, exact(Swapped ? b : a), exact(Swapped ? a : b));
}

/// Makes an operator that broadcasts the ragged axes of its arguments, and then applies
/// `definition`, which takes dense tensors, to their values.
Operator elementwise(std::string_view name, Definition definition) {
  return {name,
          [definition = std::move(definition)](Graph& graph,
                                               std::span<const Argument> given) -> Results {
            std::vector<Argument> arguments(given.begin(), given.end());
            std::vector<Array*> tensors;
            for (Argument& argument : arguments) {
              if (auto* tensor = std::get_if<Array>(&argument.held)) tensors.push_back(tensor);
            }
            if (tensors.empty()) graph.reject("needs a tensor");
            const Arrays operands =
                broadcast_levels(map_each(tensors, [](const Array* x) { return *x; }));
            // If all operands are scalars, the arithmetic is Python's: floats are float64, and the
            // result is a scalar again.
            const bool on_numbers = std::ranges::all_of(operands, &Array::is_number);
            for (size_t i = 0; i < tensors.size(); ++i)
              *tensors[i] = {operands[i].values, {}, operands[i].is_number && !on_numbers};
            const ScopedAssignment floats(graph.default_float,
                                          on_numbers ? DType::F64 : graph.default_float);
            const Value result = definition(graph, std::move(arguments));
            for (const Array& x : operands) {
              if (x.is_number) require_fitting(x, result.dtype());
            }
            return Array{result, operands[0].levels, on_numbers};
          }};
}

/// Offers the dense operator `known_as` as the elementwise operator `name`. The arguments `further`
/// are appended to the user's.
template <class... Ts>
Operator renamed(std::string_view name, std::string_view known_as, const Ts&... further) {
  return elementwise(name, [known_as, more = std::vector<Argument>{to_argument(further)...}](
                               Graph& graph, std::vector<Argument> arguments) {
    return std::get<Value>(
        apply_operator(graph, known_as, concatenated(std::move(arguments), more)));
  });
}

Operator composed(const Operator& dense_form) {
  return elementwise(dense_form.name, [apply = dense_form.apply](
                                          Graph& graph, const std::vector<Argument>& arguments) {
    return std::get<Value>(apply(graph, arguments));
  });
}

Arrays broadcast_arrays(Graph& graph, Arrays operands) {
  if (operands.empty()) graph.reject("needs at least one tensor");
  operands = broadcast_levels(std::move(operands));
  const Shape shape = broadcast_shape(map_each(operands, &Array::values));
  return map_each(operands, [&](const Array& x) { return x.with(expand(x.values, shape)); });
}

}  // namespace

std::vector<Operator> array_elementwise_operators() {
  std::vector<Operator> operators{
      renamed("add", "add", 1),
      renamed("subtract", "sub", 1),
      renamed("multiply", "mul"),
      renamed("divide", "div", std::nullopt),
      renamed("floor_divide", "div", std::string("floor")),
      renamed("negative", "neg"),
      renamed("clip", "clamp"),
      composed(define("equal", comparison<ScalarOp::Eq>)),
      composed(define("not_equal", comparison<ScalarOp::Ne>)),
      composed(define("less", comparison<ScalarOp::Lt>)),
      composed(define("less_equal", comparison<ScalarOp::Le>)),
      composed(define("greater", comparison<ScalarOp::Lt, true>)),
      composed(define("greater_equal", comparison<ScalarOp::Le, true>)),
      renamed("bitwise_invert", "bitwise_not"),
      renamed("square", "pow", 2),
      renamed("relu", "threshold", 0, 0),
      renamed("gelu", "gelu", std::string("none")),
      renamed("softplus", "softplus", 1, 40),
      composed(define("positive", [](Value x) { return x; })),
      composed(define("isfinite",
                      [](Value x) { return is_float(x.dtype()) ? abs(x) < HUGE_VAL : eq(x, x); })),
      composed(define(
          "sign",
          [](Value x) { return where(ne(x, x), detached(x), dense(x.graph(), "sign", x)); })),
      renamed("logaddexp", "logaddexp"),
      composed(define("stop_gradient", detached)),
      define("astype", [](const Array& x, DType dtype) { return x.with(cast(x.values, dtype)); }),
      define("broadcast_arrays", broadcast_arrays),
  };
  for (const char* name : {"abs",         "acos",
                           "acosh",       "asin",
                           "asinh",       "atan",
                           "atan2",       "atanh",
                           "bitwise_and", "bitwise_left_shift",
                           "bitwise_or",  "bitwise_right_shift",
                           "bitwise_xor", "ceil",
                           "copysign",    "cos",
                           "cosh",        "erf",
                           "erfc",        "exp",
                           "exp2",        "expm1",
                           "floor",       "hypot",
                           "isinf",       "isnan",
                           "log",         "log10",
                           "log1p",       "log2",
                           "logical_and", "logical_not",
                           "logical_or",  "logical_xor",
                           "maximum",     "minimum",
                           "pow",         "reciprocal",
                           "remainder",   "round",
                           "rsqrt",       "sigmoid",
                           "silu",        "sin",
                           "sinh",        "sqrt",
                           "tan",         "tanh",
                           "trunc",       "where"}) {
    operators.push_back(renamed(name, name));
  }
  return operators;
}

}  // namespace serried
