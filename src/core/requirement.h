#pragma once

#include <array>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/origin.h"
#include "core/size.h"

namespace serried {

/// A relation between sizes that could not be proved, and so is checked when the program runs.
struct Requirement {
  enum class Relation : uint8_t { Equal, AtMost };

  Size left;
  Relation relation;
  Size right;
  std::string problem;  // a format string, with one {} for each side
  Origin origin;
  bool is_of_index = false;              // a failure throws IndexRangeError rather than Error
  std::array<std::string, 2> sources{};  // where each side comes from; empty for a constant

  std::set<SymbolId> symbols() const {
    std::set<SymbolId> found;
    left.collect_symbols(found);
    right.collect_symbols(found);
    return found;
  }

  bool holds_between(int64_t a, int64_t b) const {
    return relation == Relation::Equal ? a == b : a <= b;
  }
  bool holds(std::span<const int64_t> symbols) const {
    return holds_between(left.evaluate(symbols), right.evaluate(symbols));
  }

  /// Throws Error if the relation does not hold for these values of the symbols.
  void enforce(std::span<const int64_t> symbols) const;
  [[noreturn]] void fail(const std::string& left_value, const std::string& right_value) const;
};

/// An ordered set of requirements. A relation that is added twice keeps its first position and its
/// first error message.
class Requirements {
 public:
  void add(const Requirement& requirement);
  /// Drops all but the first `count` requirements.
  void keep_first(size_t count);

  const std::vector<Requirement>& in_order() const { return in_order_; }

 private:
  std::vector<Requirement> in_order_;
  std::set<std::tuple<Size, Requirement::Relation, Size>> known_;
};

}  // namespace serried
