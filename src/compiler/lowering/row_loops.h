#pragma once

#include "primitives/partition.h"

namespace serried {

/// Where the values around a matrix product are computed, if they have a row for each element of a
/// partition. Such a value stays in cache only if its readers run in the same row loop as it does.
/// All members are indexed by node id.
struct RowLoops {
  /// The partition in whose loop the value is computed, unless all its readers run in another. A
  /// weight's gradient has no reader to follow, and so runs here too.
  std::vector<std::optional<Value>> home;
  /// A wave ends at a gather from the results of a row loop, as a layer of a graph network does. No
  /// loop spans two waves. This is the first in which the value can be computed.
  std::vector<int> wave;
  /// Whether the value is so cheap that any other row loop computes a copy of its own. That loads
  /// no more of the costly values before it than it would of this one.
  std::vector<bool> is_repeated;
  /// The same for a value of the rows, which a later wave computes again for itself.
  std::vector<bool> is_repeated_by_row;
  /// A round ends where all elements of a value have to be there, as for a gather or a sum across
  /// them. These are the first round in which the value can be computed, and the first that needs
  /// all of it.
  std::vector<int> earliest;
  std::vector<int> deadline;

  bool may_share_kernel(Value producer, Value reader) const {
    return earliest[reader->id] < deadline[producer->id];
  }
};

RowLoops choose_row_loops(const Graph& graph);

/// Whether some rows are likely to be shared among threads, one stage at a time. A product gains
/// nothing in their loop, as its values pass through memory anyway.
bool has_long_rows(const Rows& rows);

}  // namespace serried
