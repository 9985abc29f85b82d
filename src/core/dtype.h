#pragma once

#include <cstdint>
#include <string_view>

#include "serried/dtype.h"

namespace serried {

// DType lists them in order of promotion, but for the two pairs that `promote` widens.

std::string_view name_of(DType dtype);
int bytes_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_float(dtype); }
constexpr bool is_unsigned(DType dtype) { return dtype <= DType::U8; }
constexpr bool is_narrow_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

/// Narrow floats are only stored; arithmetic on them is in float32.
constexpr DType widened(DType dtype) { return is_narrow_float(dtype) ? DType::F32 : dtype; }

/// For totals that take one term after another: a long sum of floats drifts, and then stalls.
constexpr DType serial_dtype(DType dtype) { return is_float(dtype) ? DType::F64 : dtype; }

/// The smallest dtype that holds both, by PyTorch's table.
DType promote(DType a, DType b);

}  // namespace serried
