#pragma once

#include "core/algorithm.h"
#include "core/polynomial.h"
#include "loops/interpreter.h"

namespace serried {

/// The contiguous range of memory that a strided view spans: `count` elements, starting at offset
/// `first` from the view's data. `first` is negative only if a stride is.
struct MemoryRange {
  explicit MemoryRange(const View& view) : count(contains(view.shape, 0) ? 0 : 1) {
    for (size_t axis = 0; axis < view.shape.size() && count > 0; ++axis) {
      const int64_t distance = checked_mul(view.shape[axis] - 1, view.strides[axis]);
      first += std::min<int64_t>(distance, 0);
      count = checked_add(count, std::abs(distance));
    }
  }

  int64_t first = 0;
  int64_t count;
};

}  // namespace serried
