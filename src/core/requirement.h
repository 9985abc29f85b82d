#pragma once

#include <array>
#include <set>
#include <span>
#include <string>

#include "core/origin.h"
#include "core/size.h"

namespace serried {

/// A relation between sizes that could not be proved, and so is checked when the program runs.
struct Requirement {
  enum class Relation : uint8_t { Equal, AtMost };

  Size left;
  Relation relation;
  Size right;
  std::string problem;  // with one {} for each side
  Origin origin;
  std::array<std::string, 2> sources{};  // where each side comes from; empty for a constant

  std::set<SymbolId> symbols() const {
    std::set<SymbolId> found;
    left.collect_symbols(found);
    right.collect_symbols(found);
    return found;
  }

  bool holds(std::span<const int64_t> symbols) const {
    const int64_t a = left.evaluate(symbols);
    const int64_t b = right.evaluate(symbols);
    return relation == Relation::Equal ? a == b : a <= b;
  }

  /// Throws Error if it does not hold.
  void enforce(std::span<const int64_t> symbols) const;
};

}  // namespace serried
