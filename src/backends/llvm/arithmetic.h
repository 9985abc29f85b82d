#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "backends/llvm/tile.h"
#include "core/scalar_op.h"
#include "cost/machine.h"

namespace serried::cpu {

// These functions emit the operations of core/scalar_op.h on scalars and on vectors. Apart from the
// approximations in vector_math.h, the results match the interpreter's bit for bit.

/// In registers a bool is an i1, and a float16 or bfloat16 is an i16 that holds its bits.
llvm::Type* register_type(Builder& builder, DType dtype);
llvm::Type* memory_type(Builder& builder, DType dtype);

llvm::Constant* emit_constant(Builder& builder, Scalar value);
llvm::Value* emit_cast(Builder& builder, llvm::Value* value, DType from, DType to);
/// `dtype` is the type of the operands, which may differ from that of the result.
llvm::Value* emit_operation(Builder& builder, ScalarOp op, DType dtype,
                            llvm::ArrayRef<llvm::Value*> operands);

/// Computes `a * b + sum` on floats, with one rounding if the machine can.
llvm::Value* emit_multiply_add(Builder& builder, const Machine& machine, llvm::Value* a,
                               llvm::Value* b, llvm::Value* sum);

}  // namespace serried::cpu
