#pragma once

#include "graph/graph.h"
#include "primitives/placement.h"

namespace serried {

extern const Primitive kCompact;
extern const Primitive kRankInMask;

/// The true elements of a mask of rank 1.
class Selection {
 public:
  explicit Selection(Value mask);
  /// For a mask whose true elements have been counted already.
  Selection(Value mask, Size count) : mask_(mask), count_(std::move(count)) {}
  /// Returns the selection whose `positions()` are the only positions of `placement`, if there is
  /// one. `shape` is that of the indexed tensor.
  static std::optional<Selection> from_placement(const Placement& placement, const Shape& shape);

  Value mask() const { return mask_; }
  const Size& count() const { return count_; }
  /// The indices of the true elements, in ascending order.
  Value positions() const;
  /// For each element, how many selected ones come before it.
  Value ranks() const;

  /// The inverse of selecting along `axis`: entry i of `x` goes to the i-th true element of the
  /// mask, and the other elements are zero.
  Value spread(Value x, int axis) const;

 private:
  Value mask_;
  Size count_;
};

/// The coordinates of the nonzero elements of `x`, as one vector for each axis. `x` must have at
/// least one axis.
Values nonzero_coordinates(Value x);

/// Rewrites `indexed[given]` as `x[indices]`, where no index is a mask. The axes that a mask covers
/// are flattened into one, and the mask is replaced by the positions that it selects.
struct WithoutMasks {
  WithoutMasks(Value indexed, const std::vector<std::optional<Value>>& given);

  Value x;
  std::vector<std::optional<Value>> indices;
};

}  // namespace serried
