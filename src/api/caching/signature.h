#pragma once

#include "api/tensor/state.h"

namespace serried {

/// Identifies a call in the caches. A trace is looked up by `key`, and its guards are then tested
/// on `sizes`. A shortcut needs all three members to match.
struct Signature {
  std::vector<int64_t> key;  // what a trace is specialised for, such as dtypes and ranks
  std::vector<int64_t> sizes{};
  std::vector<int64_t> strides{};

  void add(const Tensor& x);
  bool operator==(const Signature&) const = default;

  struct Hash {
    size_t operator()(const Signature& signature) const noexcept;
  };
};

/// Appends the number of rows of each level, and then the shape of the values. Throws Error for a
/// traced tensor.
void append_sizes(const Tensor& x, std::vector<int64_t>& sizes);
std::vector<int64_t> sizes_of(std::span<const Tensor> tensors);

}  // namespace serried
