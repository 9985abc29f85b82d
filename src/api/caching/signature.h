#pragma once

#include "api/tensor/state.h"

namespace serried {

/// What a call is to a cache.
struct Signature {
  std::vector<int64_t> key;  // all that must be the same for a trace to hold
  std::vector<int64_t> sizes{};
  std::vector<int64_t> strides{};

  void add(const Tensor& x);
  bool operator==(const Signature&) const = default;

  struct Hash {
    size_t operator()(const Signature& signature) const noexcept;
  };
};

/// The number of rows of each level, and then the shape of the values.
void append_sizes(const Tensor& x, std::vector<int64_t>& sizes);
std::vector<int64_t> sizes_of(std::span<const Tensor> tensors);

}  // namespace serried
