#pragma once

#include "operators/registry.h"

namespace serried {

/// One item between the brackets of `x[...]`.
struct SubscriptItem {
  enum class Kind : uint8_t { Integer, Slice, Tensor, NewAxis, Ellipsis };

  Kind kind = Kind::Slice;
  std::optional<Size> start{};  // or the integer
  std::optional<Size> stop{};
  int step = 1;
  std::optional<Array> tensor{};

  bool is_mask() const { return tensor && tensor->dtype() == DType::Bool; }
  bool is_whole_axis() const { return kind == Kind::Slice && !start && !stop && step == 1; }
  int axes_taken() const;
  /// The same elements of a flipped axis, for a slice with a negative step.
  SubscriptItem mirrored() const;
};

using SubscriptItems = std::vector<SubscriptItem>;

/// Reads sizes, lists of start, stop and step, tensors, and the names "newaxis" and "ellipsis".
/// The result takes all axes of `x`, and has no ellipsis.
SubscriptItems parsed_subscripts(const Array& x, const std::vector<Argument>& given);

/// Indexes as NumPy does.
Value subscripted(Value x, const SubscriptItems& items);

}  // namespace serried
