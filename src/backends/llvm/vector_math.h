#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "backends/llvm/tile.h"
#include "core/scalar_op.h"

namespace serried::cpu {

/// Emits a function of the C library on scalars or vectors of floats. The common ones are inline
/// for float32, within 3 ULP. A lane's result never depends on the other lanes or on their number.
llvm::Value* emit_math(Builder& builder, ScalarOp op, llvm::ArrayRef<llvm::Value*> operands);

/// What generated code calls, by this name, for all the others. Overwrites `a`.
constexpr const char* kLibraryFunction = "serried_library";
void apply_library(int op, double* a, const double* b, int count);

}  // namespace serried::cpu
