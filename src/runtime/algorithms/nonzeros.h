#pragma once

#include <span>

#include "loops/view.h"

namespace serried {

/// A matrix that is a tensor with any strides. The number of an entry's term, and that of its
/// column, is the sum of its indices times these steps.
struct SteppedMatrix {
  const View& entries;
  std::vector<int64_t> term_steps;
  std::vector<int64_t> column_steps;
};

/// Lists the entries that are not zero, column by column. Those of column `c` are at the places
/// from `starts[c]` up to `starts[c + 1]` of `terms` and `values`.
template <class Real>
void list_nonzeros(const SteppedMatrix& matrix, std::span<int32_t> starts, int32_t* terms,
                   Real* values);

}  // namespace serried
