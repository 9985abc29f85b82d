#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/scalar.h"

namespace serried {

/// The scalar operations that the graph IR and the loop IR share. Except for Cast and Select, all
/// operands have the same dtype, which is never a narrow float. No operation traps, so masked-off
/// vector lanes can safely run it on any values: integers wrap, and an integer divided by zero is
/// zero.
enum class ScalarOp : uint8_t {
  // clang-format off
  Cast, Select,
  Add, Sub, Mul, Div, FloorDiv, Rem, Min, Max, Neg, Abs,
  And, Or, Xor, ShiftLeft, ShiftRight,
  Eq, Ne, Lt, Le,
  Floor, Ceil, Trunc, Round, Sqrt, CopySign,
  Bitcast,          // between f32 and i32, or f64 and i64
  MulSignificands,  // the product, halved or doubled into the range from sqrt(1/2) to sqrt(2)
  Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf,
  Exp2, Log2, Log10, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Erfc,
  Atan2, Pow, LogAddExp, Hypot,
  // clang-format on
};

struct ScalarOpInfo {
  std::string_view name;
  int arity;
  int cost;  // roughly, the number of vector instructions
  /// The C library's implementation. It is set only for the functions whose last bit may differ
  /// between back ends.
  double (*library)(double, double) = nullptr;
};

const ScalarOpInfo& info_of(ScalarOp op);

constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Eq && op <= ScalarOp::Le; }

/// Whether `op` is defined on operands of `dtype`.
bool takes(ScalarOp op, DType dtype);

/// The dtype of the result, for any operation but Cast.
DType dtype_after(ScalarOp op, DType operands);

/// Arithmetic on bools is logic: Add and Max become Or, Mul and Min become And.
ScalarOp on_dtype(ScalarOp op, DType dtype);

/// The identity element of Add, Mul, MulSignificands, Min, Max, And, Or or LogAddExp, which is the
/// result of an empty reduction.
Scalar identity_of(ScalarOp op, DType dtype);

/// The reference meaning of each operation. `dtype` is that of the result.
Scalar evaluate(ScalarOp op, DType dtype, std::span<const Scalar> operands);

/// Algebraic simplification: the index of the operand that the result always equals, if there is
/// one, such as 0 for `x * 1`. `operands` has a value for each operand that is constant. The rules
/// are exact for -0 and NaN, so `x * 0` folds only for integers.
std::optional<int> surviving_operand(ScalarOp op, std::span<const std::optional<Scalar>> operands);

}  // namespace serried
