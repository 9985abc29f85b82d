#pragma once

#include "primitives/partition.h"

namespace serried {

/// A tensor as Serried's own API sees it. Its first axis is dense, the next `depth` axes are
/// ragged, and the rest are dense again. For example, [[1, 2], [3]] has the values [1, 2, 3] and
/// one level, with the offsets {0, 2, 3}.
struct Array {
  Value values;                // axis 0 lists the elements of the innermost ragged axis
  std::vector<Rows> levels{};  // outermost first; each covers all its elements, in order
  bool is_number = false;      // whether it is promoted like a Python scalar

  Graph& graph() const { return values.graph(); }
  DType dtype() const { return values.dtype(); }
  int depth() const { return count_of(levels); }
  int rank() const { return depth() + values.rank(); }
  const Size& length() const { return levels.empty() ? values.extent(0) : levels[0].count(); }

  Array with(Value other_values) const { return {other_values, levels}; }
  /// Flattens the first `count + 1` axes into one, by dropping the outermost `count` levels.
  Array inner(int count) const { return {values, from_nth(levels, count)}; }
  /// The inverse of `inner`: divides the first axis into rows by the levels `outer`.
  Array under(const std::vector<Rows>& outer) const {
    return {values, concatenated(outer, levels)};
  }
};

using Arrays = std::vector<Array>;

}  // namespace serried
