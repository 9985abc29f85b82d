#pragma once

#include "graph/graph.h"
#include "primitives/placement.h"

namespace serried {

extern const Primitive kCompact;
extern const Primitive kRank;

/// The true elements of a mask of rank 1.
class Selection {
 public:
  explicit Selection(Value mask);
  /// The selection that a placement takes its only positions from, if it does.
  static std::optional<Selection> behind(const Placement& placement, const Shape& shape);

  Value mask() const { return mask_; }
  const Size& count() const { return count_; }
  Value positions() const;
  /// For each element, how many selected ones come before it.
  Value ranks() const;

  /// Puts the entries of `x` along `axis` back where they were selected, and zero elsewhere.
  Value spread(Value x, int axis) const;

 private:
  Selection(Value mask, Size count) : mask_(mask), count_(std::move(count)) {}

  Value mask_;
  Size count_;
};

/// For each axis of `x`, which has at least one, the coordinates of its elements that are not zero.
Values nonzero_coordinates(Value x);

/// A tensor and its indices, with the axes under each mask made one, and the mask's positions.
struct WithoutMasks {
  WithoutMasks(Value indexed, const std::vector<std::optional<Value>>& given);

  Value x;
  std::vector<std::optional<Value>> indices;
};

}  // namespace serried
