#pragma once

#include <cstdint>
#include <string_view>

#include "serried/dtype.h"

namespace serried {

// The functions below rely on the order of DType's enumerators, which is the order of type
// promotion. The exceptions are u8 with i8 and f16 with bf16, which promote to a wider third dtype.

std::string_view name_of(DType dtype);
int bytes_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_float(dtype); }
constexpr bool is_unsigned(DType dtype) { return dtype <= DType::U8; }
constexpr bool is_narrow_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

/// The dtype to compute in. Narrow floats are a storage format only; arithmetic on them is in
/// float32.
constexpr DType widened(DType dtype) { return is_narrow_float(dtype) ? DType::F32 : dtype; }

/// The dtype for an accumulator that takes one term after another. Floats accumulate in float64,
/// because a long float32 sum gathers rounding error, and stops growing once each term is less than
/// half an ulp of the total.
constexpr DType serial_dtype(DType dtype) { return is_float(dtype) ? DType::F64 : dtype; }

/// The smallest dtype that holds both, by PyTorch's table.
DType promote(DType a, DType b);

}  // namespace serried
