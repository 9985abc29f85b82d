#pragma once

#include <set>

#include "graph/graph.h"

namespace serried::positions {

/// A set of positions that a program can find before its first product.
struct Mask {
  enum class Kind : uint8_t {
    Nonzero,  // of `source`
    Zero,
    Sliced,  // the positions that the slice `source` takes, in every entry of the axes before
  };
  Kind kind;
  int source;  // the id of a value

  auto operator<=>(const Mask&) const = default;
};

/// The positions that are in any of some masks. Each mask lists them in row-major order of `axes`.
struct Subset {
  Axes axes;
  std::set<Mask> masks;
};

/// The position axes of a slice's operand, for `Mask::Kind::Sliced`.
Axes axes_up_to(Value slice);

/// Which positions of each value matter. Two analyses find that, for the values that come from a
/// product. One runs forwards, and finds where a value is zero, as a masked value or its gradient
/// is. The other runs backwards, and finds which positions anything reads.
struct Liveness {
  explicit Liveness(const Graph& graph);

  /// By id, positions at which it suffices to compute a value: at all others it is unread or zero.
  /// For a sum across positions, these are the terms that are not zero, on its operands' axes.
  std::vector<std::optional<Subset>> live;
  std::vector<bool> is_sum;
  /// A result that has positions which part of the program masks out, and so makes them matter.
  std::optional<Value> returned_whole;
};

}  // namespace serried::positions
