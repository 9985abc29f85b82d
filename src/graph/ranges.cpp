#include "graph/ranges.h"

namespace serried {
namespace {

using Bound = std::optional<Size>;

template <class Combine>
Bound both(const Bound& a, const Bound& b, Combine combine) {
  return a && b ? Bound(combine(*a, *b)) : std::nullopt;
}

Range range_of(const Size::Atom& atom, const std::vector<Symbol>& symbols,
               const std::set<SymbolId>& given) {
  if (atom.kind == Size::Atom::Kind::Symbol) {
    if (given.contains(atom.symbol)) return {Size::symbol(atom.symbol), Size::symbol(atom.symbol)};
    const Bound& most = symbols[atom.symbol].most;
    return {0, most ? range_of(*most, symbols, given).upper : std::nullopt};
  }
  const Range left = range_of(atom.left, symbols, given);
  const Range right = range_of(atom.right, symbols, given);
  if (atom.kind == Size::Atom::Kind::Max) {
    const auto greater = [](const Size& a, const Size& b) { return max(a, b); };
    const Bound lower = left.lower && right.lower ? greater(*left.lower, *right.lower)
                        : left.lower              ? left.lower
                                                  : right.lower;
    return {lower, both(left.upper, right.upper, greater)};
  }
  // A floor division. Its divisor is a step or a width, and so is taken to be positive. A divisor
  // that is not known exactly gives no bounds.
  if (right.lower != right.upper) return {};
  const auto quotient = [](const Size& a, const Size& b) { return floor_div(a, b); };
  return {both(left.lower, right.lower, quotient), both(left.upper, right.lower, quotient)};
}

}  // namespace

Range range_of(const Size& size, const std::vector<Symbol>& symbols,
               const std::set<SymbolId>& given) {
  Range total{0, 0};
  for (const auto& [factors, coefficient] : size.terms()) {
    // The factors of a product are extents and so are not negative, which lets their lower bounds
    // and their upper bounds be multiplied separately.
    Range term{coefficient, coefficient};
    for (const Size::Atom& atom : factors) {
      const Range factor = range_of(atom, symbols, given);
      term = {both(term.lower, factor.lower, std::multiplies()),
              both(term.upper, factor.upper, std::multiplies())};
    }
    if (coefficient < 0) std::swap(term.lower, term.upper);
    total = {both(total.lower, term.lower, std::plus()),
             both(total.upper, term.upper, std::plus())};
  }
  return total;
}

}  // namespace serried
