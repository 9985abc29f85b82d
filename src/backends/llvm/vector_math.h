#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "backends/llvm/tile.h"
#include "core/scalar_op.h"

namespace serried::cpu {

/// Emits a math function of the C library on scalars or vectors of floats. The common functions are
/// expanded inline for float32, with an error within 3 ULP. A lane's result never depends on the
/// other lanes or on their number, so a value that is recomputed in another tile has the same bits.
llvm::Value* emit_math(Builder& builder, ScalarOp op, llvm::ArrayRef<llvm::Value*> operands);

/// The symbol by which generated code calls `apply_library`, for whatever is not expanded inline.
constexpr const char* kLibraryFunction = "serried_library";
/// Sets `a[i] = op(a[i], b[i])` for `count` lanes, where `op` is a ScalarOp.
void apply_library(int op, double* a, const double* b, int count);

}  // namespace serried::cpu
