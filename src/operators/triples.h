#pragma once

#include <array>

#include "primitives/arithmetic.h"
#include "primitives/joining.h"
#include "primitives/views.h"

namespace serried {

/// Many vectors in space, with a tensor for each coordinate. Loops over those have full lanes.
using Triple = std::array<Value, 3>;

template <class Function>
auto triple_of(Function coordinate) {
  return std::array{coordinate(0), coordinate(1), coordinate(2)};
}

inline Triple columns_of(Value matrix) {
  return triple_of([&](int k) { return reshape(slice(matrix, 1, k, 1), {matrix.extent(0)}); });
}

inline Value matrix_of(const Triple& columns) {
  return concat(map_each(columns, [](Value column) { return unsqueeze(column, 1); }), 1);
}

inline Value dot(const Triple& a, const Triple& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

}  // namespace serried
