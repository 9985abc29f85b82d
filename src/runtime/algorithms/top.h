#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace serried {

/// Writes the positions of the first `count` of `length` values in stable sorted order. NaN is the
/// greatest value. The values have the dtype number `dtype`, and lie `stride` elements apart.
/// Generated code calls this for each row, so it neither throws nor allocates.
void write_top_positions(const void* values, int64_t stride, int64_t length, int64_t dtype,
                         int64_t descending, int64_t* positions, int64_t count) noexcept;

}  // namespace serried
