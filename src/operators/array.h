#pragma once

#include "primitives/partition.h"

namespace serried {

/// A tensor as Serried's own API sees it. Its first axis is dense, the next `depth` are ragged, and
/// the rest are dense again.
struct Array {
  Value values;                // its first axis lists the elements of the innermost ragged one
  std::vector<Rows> levels{};  // outermost first; each covers its elements, in their order
  bool is_number = false;      // it counts for as little in promotion as a literal does

  Graph& graph() const { return values.graph(); }
  DType dtype() const { return values.dtype(); }
  int depth() const { return count_of(levels); }
  int rank() const { return depth() + values.rank(); }
  const Size& length() const { return levels.empty() ? values.extent(0) : levels[0].count(); }

  Array with(Value other_values) const { return {other_values, levels}; }
  /// With its first `count + 1` axes made one.
  Array inner(int count) const { return {values, from_nth(levels, count)}; }
  /// The opposite: with its first axis divided by `outer`.
  Array under(const std::vector<Rows>& outer) const {
    return {values, concatenated(outer, levels)};
  }
};

using Arrays = std::vector<Array>;

}  // namespace serried
