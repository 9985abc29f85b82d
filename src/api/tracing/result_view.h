#pragma once

#include <span>

#include "api/tensor/state.h"

namespace serried {

/// The exports of a graph, by the id of what they export.
using Exports = std::map<int, Value>;

/// How a value leaves a program: as a tensor that the host holds, and views of that, which the host
/// takes itself. So a slice or a transpose is no copy.
class ResultView {
 public:
  /// With `any_layout`, a result of the program's own may be permuted or broadcast too.
  ResultView(Value value, Exports& exports, bool any_layout);

  Value base() const { return base_; }
  const Shape& sizes() const { return sizes_; }
  /// Takes the values of `sizes` from the front of `values`.
  Tensor viewed(const Tensor& base, std::span<const int64_t>& values) const;

 private:
  struct Link {
    const Primitive* kind;
    int rank;
    Axes axes;  // of an arrangement; else the one that changes, if any
  };

  Value base_;
  std::vector<Link> links_;
  Shape sizes_;  // for each link: its shape, then any step, then any start
};

/// The same values in row-major order, copied if they are not.
Tensor contiguous(const Tensor& x);

}  // namespace serried
