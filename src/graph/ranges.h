#pragma once

#include "graph/graph.h"

namespace serried {

/// An inclusive interval. A side is empty if no bound is known for it.
struct Range {
  std::optional<Size> lower;
  std::optional<Size> upper;
};

/// Bounds `size` by interval arithmetic, in terms of the `given` symbols alone. Every other symbol
/// is taken to be a count, between 0 and its `Symbol::most`.
Range range_of(const Size& size, const std::vector<Symbol>& symbols,
               const std::set<SymbolId>& given);

}  // namespace serried
