#pragma once

#include <string>
#include <vector>

#include "core/scalar_op.h"

namespace serried::gpu {

// Each function returns the source text of an expression. An operand may appear in it several
// times, so it must be a name, a constant or a load.

std::string constant(Scalar value);
std::string converted(const std::string& value, DType from, DType to);
/// `dtype` is that of the last operand.
std::string operation(ScalarOp op, DType dtype, const std::vector<std::string>& operands);

}  // namespace serried::gpu
