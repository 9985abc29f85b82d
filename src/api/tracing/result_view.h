#pragma once

#include <span>

#include "api/tensor/state.h"

namespace serried {

/// The export nodes of a graph, keyed by the id of the exported value, so that none is written
/// twice.
using Exports = std::map<int, Value>;

/// Describes how a value leaves a program: as a base tensor that the host holds, and a chain of
/// views that the host applies to it. So returning a slice or a transpose of an argument copies
/// nothing.
class ResultView {
 public:
  /// A value that the program computes is normally written in row-major order. With `any_layout`, a
  /// final permutation or broadcast of such a value is left to the host as well.
  ResultView(Value value, Exports& exports, bool any_layout);

  Value base() const { return base_; }
  /// The sizes whose values `viewed` needs.
  const Shape& sizes() const { return sizes_; }
  /// Applies the views to `base`. The values of `sizes()` are consumed from the front of `values`.
  Tensor viewed(const Tensor& base, std::span<const int64_t>& values) const;

 private:
  /// One view in the chain.
  struct Link {
    const Primitive* kind;
    int rank;
    Axes axes;  // the axis map of an `arrange`, or the one axis of a `slice` or an `unfold`
  };

  Value base_;
  std::vector<Link> links_;
  Shape sizes_;  // for each link: its shape, then its step and its start if it has them
};

/// Returns `x` if it is in row-major order, and otherwise a copy that is.
Tensor contiguous(const Tensor& x);

}  // namespace serried
