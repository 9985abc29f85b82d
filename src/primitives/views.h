#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kArrange;
extern const Primitive kReshape;
extern const Primitive kSlice;

constexpr int kNoAxis = -1;

/// Broadcasts, permutes and squeezes in one step: axis i of `x` becomes axis `axes[i]` of a tensor
/// of `shape`, or is dropped if `axes[i]` is kNoAxis. The result is broadcast along its remaining
/// axes.
Value arrange(Value x, Axes axes, const Shape& shape);
/// Broadcasts a vector to the shape of `like`, so that it runs along axis 0.
inline Value down_axis_0(Value vector, Value like) { return arrange(vector, {0}, like.shape()); }

/// A value written as `arrange(core, axes, shape)`, where `core` is not itself an `arrange`.
struct Arranged {
  Value core;
  Axes axes;

  bool varies_along(int axis) const { return contains(axes, axis); }
};
Arranged as_arranged(Value x);

/// Keeps only the axes `kept` of `x`, in that order. `x` must not vary along the other axes.
Value restricted(Value x, const Axes& kept);

Value expand(Value x, const Shape& shape);
Value permute(Value x, const Axes& order);
Value unsqueeze(Value x, int axis);
Value reshape(Value x, const Shape& shape);
inline Value flattened(Value x) { return reshape(x, {product(x.shape())}); }
Value slice(Value x, int axis, const Size& start, const Size& length, const Size& step = 1);

bool is_view(Value value);
/// Whether `view` lists its operand's elements in the same order.
bool keeps_element_order(Value view);

Shape broadcast_shape(const Values& values);

/// Resolves a negative position by counting from the end. A Size has no conditionals, so
/// `min(1, max(0, -position))` stands for `position < 0`.
inline Size wrapped(const Size& position, const Size& extent) {
  return position + extent * min(1, max(0, 0 - position));
}

/// Like `wrapped`, but also requires that the position is in range for that axis of `x`.
Size checked_place(Value x, int axis, const Size& position);

/// Where Python's `start:` begins on an axis of `extent`. The result may be past the end. It is not
/// clamped there, so that a constant start stays a constant on an axis of symbolic size.
inline Size slice_start(const Size& start, const Size& extent) {
  return max(0, wrapped(start, extent));
}

/// Where Python's `start:stop:step` begins on an axis of `extent`, and how many entries it has. The
/// step must be positive. A size that `is_count` knows not to be negative gets a simpler formula.
std::pair<Size, Size> resolve_slice(const Size& extent, const Size& start,
                                    const std::optional<Size>& stop, const Size& step,
                                    const std::function<bool(const Size&)>& is_count);

/// Checks an axis, and resolves a negative one. As in PyTorch, rank 0 accepts the axes 0 and -1.
int checked_axis(const Graph& graph, int axis, int rank);
inline int checked_axis(Value x, int axis) { return checked_axis(x.graph(), axis, x.rank()); }
inline Value at_least_1d(Value x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

/// The `count` consecutive axes that start at `first`.
Axes axes_from(int first, int count);
Axes other_axes(const Axes& axes, int rank);

template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const Axes& axes) {
  return map_each(axes, [&](int axis) { return items[axis]; });
}

template <class Item>
std::vector<Item> with_replaced(std::vector<Item> items, int axis,
                                std::type_identity_t<Item> item) {
  items[axis] = std::move(item);
  return items;
}

/// Returns `x` with its sizes rewritten as `shape`, and requires that the two shapes are equal.
Value assume_shape(Value x, const Shape& shape);

}  // namespace serried
