#include "primitives/views.h"

#include "operators/registry.h"

namespace serried {
namespace {

Value select(Value x, int axis, const Size& position) {
  if (x.rank() == 0) x.graph().reject("a tensor of rank 0 has no axis to select from");
  axis = checked_axis(x, axis);
  return restricted(slice(x, axis, checked_place(x, axis, position), 1),
                    other_axes({axis}, x.rank()));
}

// Negative bounds count from the end, as in Python. A caller that knows a simpler expression for
// the result's length passes it as `length`, and `end` is then ignored.
Value python_slice(Value x, int axis, const Size& start, const std::optional<Size>& end,
                   const Size& step, const std::optional<Size>& length) {
  const Size extent = at_least_1d(x).extent(checked_axis(x, axis));
  // An empty slice may start arbitrarily far out, where its address would overflow.
  if (length == Size(0)) return slice(x, axis, 0, 0);
  if (length) return slice(x, axis, slice_start(start, extent), *length, step);
  x.graph().require_at_most(1, step, "the step must be at least {}, but is {}");
  // No size is assumed to be non-negative, because a symbolic integer argument of a PyTorch graph
  // may have either sign.
  const auto [first, count] =
      resolve_slice(extent, start, end, step, [](const Size&) { return false; });
  return slice(x, axis, first, count, step);
}

Value transpose(Value x, int first, int second) {
  if (x.rank() == 0) return x;
  Axes order = axes_from(0, x.rank());
  std::swap(order[checked_axis(x, first)], order[checked_axis(x, second)]);
  return permute(x, order);
}

Value repeat(Value x, const Shape& counts) {
  if (count_of(counts) < x.rank()) x.graph().reject("needs a count for each of {} axes", x.rank());
  while (x.rank() < count_of(counts)) x = unsqueeze(x, 0);
  // Put a broadcast axis of the repeat count before each axis, and then merge each pair.
  Axes axes;
  Shape apart;
  Shape joined;
  for (int axis = 0; axis < x.rank(); ++axis) {
    axes.push_back(2 * axis + 1);
    apart.insert(apart.end(), {counts[axis], x.extent(axis)});
    joined.push_back(counts[axis] * x.extent(axis));
  }
  return reshape(arrange(x, axes, apart), joined);
}

}  // namespace

std::vector<Operator> view_operators() {
  return {
      define("expand", expand),
      define("permute", permute),
      define("repeat", repeat),
      define("reshape", reshape),
      define("select", select),
      define("slice", python_slice),
      define("assume_shape", assume_shape),
      define("transpose", transpose),
  };
}

}  // namespace serried
