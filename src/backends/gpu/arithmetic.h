#pragma once

#include <string>
#include <vector>

#include "core/scalar_op.h"

namespace serried::gpu {

// Each gives an expression. Operands are names, constants or loads, which may be repeated.

std::string constant(Scalar value);
std::string converted(const std::string& value, DType from, DType to);
/// `dtype` is that of the last operand.
std::string operation(ScalarOp op, DType dtype, const std::vector<std::string>& operands);

}  // namespace serried::gpu
