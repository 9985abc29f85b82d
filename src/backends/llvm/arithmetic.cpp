#include "backends/llvm/arithmetic.h"

#include <numbers>

#include "backends/llvm/vector_math.h"
#include "core/error.h"

namespace serried::cpu {
namespace {

using enum ScalarOp;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Type* like(Value* value, llvm::Type* element) {
  return value->getType()->getWithNewType(element);
}
Value* integer_like(Value* value, int64_t number) {
  return llvm::ConstantInt::get(value->getType(), number, true);
}

Value* widen(Builder& b, Value* bits, DType dtype) {
  llvm::Type* floats = like(bits, b.getFloatTy());
  if (dtype == DType::F16)
    return b.CreateFPExt(b.CreateBitCast(bits, like(bits, b.getHalfTy())), floats);
  return b.CreateBitCast(b.CreateShl(b.CreateZExt(bits, like(bits, b.getInt32Ty())), 16), floats);
}

Value* narrow(Builder& b, Value* x, DType dtype) {
  llvm::Type* shorts = like(x, b.getInt16Ty());
  if (dtype == DType::F16) {
    // A double or an integer is rounded to float32 first and to float16 second. The fence keeps
    // LLVM from merging the two roundings into one, which could give a different result.
    Value* single = b.CreateArithmeticFence(x, x->getType());
    return b.CreateBitCast(b.CreateFPTrunc(single, like(x, b.getHalfTy())), shorts);
  }
  // A bfloat16 is the upper half of a float32. Adding 0x7fff and the lowest bit that is kept rounds
  // to nearest, ties to even. That could turn a NaN into another value, so NaN is handled apart.
  Value* bits = b.CreateBitCast(x, like(x, b.getInt32Ty()));
  Value* to_even = b.CreateAdd(b.CreateAnd(b.CreateLShr(bits, 16), 1), integer_like(bits, 0x7fff));
  Value* rounded = b.CreateLShr(b.CreateAdd(bits, to_even), 16);
  return b.CreateTrunc(b.CreateSelect(b.CreateFCmpUNO(x, x), integer_like(bits, 0x7fc0), rounded),
                       shorts);
}

// Converts a float to an integer as `Scalar::cast` does. LLVM's conversion gives poison for NaN and
// for values out of range, so those become the lowest value of the intermediate integer type.
Value* truncate(Builder& b, Value* x, DType dtype) {
  const unsigned bits = dtype == DType::I64 || dtype == DType::U8 ? 64 : 32;
  llvm::Type* wide = like(x, b.getIntNTy(bits));
  Value* limit = llvm::ConstantFP::get(x->getType(), bits == 64 ? 0x1p63 : 0x1p31);
  Value* fits = b.CreateFCmpOLT(b.CreateUnaryIntrinsic(Intrinsic::fabs, x), limit);
  Value* lowest = llvm::ConstantInt::get(wide, llvm::APInt::getSignedMinValue(bits));
  return b.CreateTrunc(b.CreateSelect(fits, b.CreateFPToSI(x, wide), lowest),
                       like(x, register_type(b, dtype)));
}

// Before AVX-512, x86 has no vector conversion from floats to int64. So this converts through
// int32, and takes the slow path only if some lane is too large for that.
Value* truncate_small_first(Builder& b, Value* x, DType dtype) {
  if (dtype != DType::I64 || !x->getType()->isVectorTy()) return truncate(b, x, dtype);
  Value* size = b.CreateUnaryIntrinsic(Intrinsic::fabs, b.CreateFreeze(x));
  Value* is_large = b.CreateFCmpUGE(size, llvm::ConstantFP::get(x->getType(), 0x1p31));
  Value* small = b.CreateSExt(b.CreateFPToSI(x, like(x, b.getInt32Ty())), like(x, b.getInt64Ty()));
  return with_slow_path(b, is_large, small, [&] { return truncate(b, x, dtype); });
}

/// Yields `small` of the operands as int32, unless a lane of one needs more bits. Before AVX-512,
/// x86 converts no wider integers to floats in vectors.
Value* in_32_bits_if_all_fit(Builder& b, llvm::ArrayRef<Value*> operands,
                             llvm::function_ref<Value*(llvm::ArrayRef<Value*>)> small,
                             llvm::function_ref<Value*()> any) {
  Value* is_large = llvm::ConstantInt::getFalse(like(operands[0], b.getInt1Ty()));
  std::vector<Value*> narrowed;
  for (Value* operand : operands) {
    Value* x = b.CreateFreeze(operand);
    narrowed.push_back(b.CreateTrunc(x, like(x, b.getInt32Ty())));
    is_large = b.CreateOr(is_large, b.CreateICmpNE(b.CreateSExt(narrowed.back(), x->getType()), x));
  }
  return with_slow_path(b, is_large, small(narrowed), any);
}

// Halves or doubles a product of two significands to bring it back between sqrt(1/2) and sqrt(2).
Value* significand_of(Builder& b, Value* product) {
  const auto number = [&](double value) {
    return llvm::ConstantFP::get(product->getType(), value);
  };
  Value* size = b.CreateUnaryIntrinsic(Intrinsic::fabs, product);
  Value* halved = b.CreateSelect(b.CreateFCmpOLT(size, number(std::numbers::sqrt2)), product,
                                 b.CreateFMul(product, number(0.5)));
  return b.CreateSelect(b.CreateFCmpOLT(size, number(std::numbers::sqrt2 / 2)),
                        b.CreateFAdd(product, product), halved);
}

Value* on_floats(Builder& b, ScalarOp op, llvm::ArrayRef<Value*> operands) {
  Value* x = operands.front();
  Value* y = operands.back();
  const auto extreme = [&](Value* prefers_y) {
    // A NaN in either operand must win. The first select keeps a NaN in x, and the second one in y.
    // The fence keeps LLVM from merging them, since the first alone is one min or max instruction.
    Value* ordered = b.CreateArithmeticFence(b.CreateSelect(prefers_y, y, x), x->getType());
    return b.CreateSelect(b.CreateFCmpUNO(y, y), y, ordered);
  };
  switch (op) {
    case Add: return b.CreateFAdd(x, y);
    case Sub: return b.CreateFSub(x, y);
    case Mul: return b.CreateFMul(x, y);
    case Div: return b.CreateFDiv(x, y);
    case Min: return extreme(b.CreateFCmpOLT(y, x));
    case Max: return extreme(b.CreateFCmpOGT(y, x));
    case Neg: return b.CreateFNeg(x);
    case Abs: return b.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    case Eq: return b.CreateFCmpOEQ(x, y);
    case Ne: return b.CreateFCmpUNE(x, y);
    case Lt: return b.CreateFCmpOLT(x, y);
    case Le: return b.CreateFCmpOLE(x, y);
    case Floor: return b.CreateUnaryIntrinsic(Intrinsic::floor, x);
    case Ceil: return b.CreateUnaryIntrinsic(Intrinsic::ceil, x);
    case Trunc: return b.CreateUnaryIntrinsic(Intrinsic::trunc, x);
    case Round: return b.CreateUnaryIntrinsic(Intrinsic::nearbyint, x);
    case Sqrt: return b.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
    case CopySign: return b.CreateCopySign(x, y);
    case MulSignificands: return significand_of(b, b.CreateFMul(x, y));
    default: return emit_math(b, op, operands);
  }
}

// The hardware traps on a divisor of 0, and on -1 if the quotient overflows. Both are replaced by
// 1, which gives the required remainder of 0. Their quotient is x * y: 0, or -x with wrap-around.
Value* divide(Builder& b, ScalarOp op, bool is_signed, Value* x, Value* y) {
  Value* zero = integer_like(y, 0);
  Value* special = b.CreateICmpEQ(y, zero);
  if (is_signed) special = b.CreateOr(special, b.CreateICmpEQ(y, integer_like(y, -1)));
  Value* divisor = b.CreateSelect(special, integer_like(y, 1), y);
  const auto exactly = [&] {
    Value* rest = is_signed ? b.CreateSRem(x, divisor) : b.CreateURem(x, divisor);
    if (op == Rem) return rest;
    Value* quotient = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
    if (op != FloorDiv || !is_signed) return quotient;
    Value* is_inexact = b.CreateICmpNE(rest, zero);
    Value* rounded_up = b.CreateAnd(is_inexact, b.CreateICmpSLT(b.CreateXor(x, y), zero));
    return b.CreateSub(quotient, b.CreateZExt(rounded_up, x->getType()));
  };
  // No processor divides integers in vectors, but float64 has digits enough for those of 32 bits.
  const auto as_floats = [&](llvm::ArrayRef<Value*> small) {
    llvm::Type* floats = like(x, b.getDoubleTy());
    Value* ratio = b.CreateFDiv(b.CreateSIToFP(small[0], floats), b.CreateSIToFP(small[1], floats));
    if (op == FloorDiv) ratio = b.CreateUnaryIntrinsic(Intrinsic::floor, ratio);
    Value* quotient = b.CreateFPToSI(ratio, small[0]->getType());
    return b.CreateSExt(
        op == Rem ? b.CreateSub(small[0], b.CreateMul(quotient, small[1])) : quotient,
        x->getType());
  };
  const bool has_lanes = is_signed && x->getType()->isVectorTy() && !llvm::isa<llvm::Constant>(y) &&
                         x->getType()->getScalarSizeInBits() >= 32;
  Value* result =
      has_lanes ? in_32_bits_if_all_fit(b, {x, divisor}, as_floats, exactly) : exactly();
  return op == Rem ? result : b.CreateSelect(special, b.CreateMul(x, y), result);
}

// LLVM gives poison for a count of the bit width or more. Here such a count, or a negative one,
// shifts out every bit.
Value* shift(Builder& b, ScalarOp op, bool is_signed, Value* x, Value* count) {
  Value* last = integer_like(x, x->getType()->getScalarSizeInBits() - 1);
  Value* bounded = b.CreateBinaryIntrinsic(Intrinsic::umin, count, last);
  if (op == ShiftRight && is_signed) return b.CreateAShr(x, bounded);
  Value* shifted = op == ShiftLeft ? b.CreateShl(x, bounded) : b.CreateLShr(x, bounded);
  return b.CreateSelect(b.CreateICmpULE(count, last), shifted, integer_like(x, 0));
}

Value* on_integers(Builder& b, ScalarOp op, bool is_signed, Value* x, Value* y) {
  switch (op) {
    case Add: return b.CreateAdd(x, y);
    case Sub: return b.CreateSub(x, y);
    case Mul: return b.CreateMul(x, y);
    case Div:
    case FloorDiv:
    case Rem: return divide(b, op, is_signed, x, y);
    case Min: return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x, y);
    case Max: return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x, y);
    case Neg: return b.CreateNeg(x);
    case Abs: return is_signed ? b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse()) : x;
    case And: return b.CreateAnd(x, y);
    case Or: return b.CreateOr(x, y);
    case Xor: return b.CreateXor(x, y);
    case ShiftLeft:
    case ShiftRight: return shift(b, op, is_signed, x, y);
    case Eq: return b.CreateICmpEQ(x, y);
    case Ne: return b.CreateICmpNE(x, y);
    case Lt: return is_signed ? b.CreateICmpSLT(x, y) : b.CreateICmpULT(x, y);
    case Le: return is_signed ? b.CreateICmpSLE(x, y) : b.CreateICmpULE(x, y);
    default: throw InternalError("not an operation on integers");
  }
}

}  // namespace

llvm::Type* register_type(Builder& builder, DType dtype) {
  return dtype == DType::Bool ? builder.getInt1Ty() : memory_type(builder, dtype);
}

llvm::Type* memory_type(Builder& builder, DType dtype) {
  if (dtype == DType::F32) return builder.getFloatTy();
  return dtype == DType::F64 ? builder.getDoubleTy() : builder.getIntNTy(8 * bytes_of(dtype));
}

llvm::Constant* emit_constant(Builder& builder, Scalar value) {
  llvm::Type* type = register_type(builder, value.dtype());
  if (type->isFloatingPointTy()) return llvm::ConstantFP::get(type, value.real());
  if (!is_narrow_float(value.dtype())) {
    return llvm::ConstantInt::get(type, value.integer(), !is_unsigned(value.dtype()));
  }
  uint16_t bits = 0;
  value.store(&bits);
  return builder.getInt16(bits);
}

Value* emit_cast(Builder& builder, Value* value, DType from, DType to) {
  if (from == to) return value;
  if (is_narrow_float(from)) return emit_cast(builder, widen(builder, value, from), DType::F32, to);
  if (is_narrow_float(to)) return narrow(builder, emit_cast(builder, value, from, DType::F32), to);

  llvm::Type* type = like(value, register_type(builder, to));
  if (to == DType::Bool) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return is_float(from) ? builder.CreateFCmpUNE(value, zero) : builder.CreateICmpNE(value, zero);
  }
  if (is_float(from))
    return is_float(to) ? builder.CreateFPCast(value, type)
                        : truncate_small_first(builder, value, to);
  if (!is_float(to)) return builder.CreateIntCast(value, type, !is_unsigned(from));
  if (is_unsigned(from)) return builder.CreateUIToFP(value, type);
  const auto converted = [&](llvm::ArrayRef<Value*> x) { return builder.CreateSIToFP(x[0], type); };
  if (from != DType::I64 || !type->isVectorTy()) return converted(value);
  return in_32_bits_if_all_fit(builder, value, converted, [&] { return converted(value); });
}

Value* emit_multiply_add(Builder& builder, const Machine& machine, Value* a, Value* b, Value* sum) {
  if (!machine.fuses_multiply_adds) return builder.CreateFAdd(sum, builder.CreateFMul(a, b));
  return builder.CreateIntrinsic(Intrinsic::fma, {sum->getType()}, {a, b, sum});
}

Value* emit_operation(Builder& builder, ScalarOp op, DType dtype, llvm::ArrayRef<Value*> operands) {
  if (op == Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == Bitcast) {
    return builder.CreateBitCast(operands[0],
                                 like(operands[0], register_type(builder, dtype_after(op, dtype))));
  }
  return is_float(dtype)
             ? on_floats(builder, op, operands)
             : on_integers(builder, op, !is_unsigned(dtype), operands.front(), operands.back());
}

}  // namespace serried::cpu
