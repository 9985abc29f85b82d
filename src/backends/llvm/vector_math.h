#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "backends/llvm/tile.h"
#include "core/scalar_op.h"

namespace serried::cpu {

/// Emits a math function of the C library on scalars or vectors of floats. The common functions are
/// expanded inline, and SLEEF has the others. The error is within 3 ULP. A lane's
/// result never depends on the other lanes or on their number, so a value that is recomputed in
/// another tile has the same bits.
llvm::Value* emit_math(Builder& builder, ScalarOp op, llvm::ArrayRef<llvm::Value*> operands);

}  // namespace serried::cpu
