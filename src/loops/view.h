#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/polynomial.h"

namespace serried {

/// A location in a device's memory, as an allocation and an offset, because not every driver allows
/// pointers into the middle of an allocation.
struct RemoteAddress {
  void* memory = nullptr;
  int64_t offset = 0;  // in elements

  bool operator==(const RemoteAddress&) const = default;
};

/// A buffer in main memory, or else in a device's. Strides count elements.
struct View {
  std::byte* data = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  RemoteAddress remote{};

  bool is_remote() const { return remote.memory != nullptr; }
  bool operator==(const View&) const = default;
};

inline int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

inline std::vector<int64_t> dense_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides[axis] = element_count(shape.subspan(axis + 1));
  return strides;
}

}  // namespace serried
