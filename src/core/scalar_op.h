#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/scalar.h"

namespace serried {

/// The arithmetic that both IRs share. Operands have one dtype, never a narrow float, but for
/// Cast and Select. Every operation is total, so that lanes which are masked off can run it:
/// integers wrap, and an integer divided by zero is zero.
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
  int cost;  // about the vector instructions that it takes
  /// The C library's function, for those whose last bit may differ between back ends.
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

/// What a reduction by Add, Mul, MulSignificands, Min, Max, And, Or or LogAddExp gives for no
/// elements.
Scalar identity_of(ScalarOp op, DType dtype);

/// The reference meaning of each operation. `dtype` is that of the result.
Scalar evaluate(ScalarOp op, DType dtype, std::span<const Scalar> operands);

/// Which operand the result always equals, given those that are constant. Exact for -0 and NaN.
std::optional<int> surviving_operand(ScalarOp op, std::span<const std::optional<Scalar>> operands);

}  // namespace serried
