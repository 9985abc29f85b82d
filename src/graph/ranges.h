#pragma once

#include "graph/graph.h"

namespace serried {

/// Missing where there is no bound.
struct Range {
  std::optional<Size> lower;
  std::optional<Size> upper;
};

/// Bounds on a size in terms of the `given` symbols. All others count something.
Range range_of(const Size& size, const std::vector<Symbol>& symbols,
               const std::set<SymbolId>& given);

}  // namespace serried
