#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "backends/llvm/tile.h"
#include "core/scalar_op.h"

namespace serried::cpu {

// The operations of core/scalar_op.h, to the bit, on scalars and vectors alike.

/// In registers a bool is one bit, and a narrow float is its 16 bits as an integer.
llvm::Type* register_type(Builder& builder, DType dtype);
llvm::Type* memory_type(Builder& builder, DType dtype);

llvm::Constant* emit_constant(Builder& builder, Scalar value);
llvm::Value* emit_cast(Builder& builder, llvm::Value* value, DType from, DType to);
/// `dtype` is that of the operands.
llvm::Value* emit_operation(Builder& builder, ScalarOp op, DType dtype,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace serried::cpu
