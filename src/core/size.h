#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace serried {

using SymbolId = int;

/// An integer that may be known only when the program runs: a polynomial in symbols, floor
/// divisions and maxima, kept in normal form. `a == b` proves that two sizes are equal in every
/// call. `a != b` only means that no proof was found; they may still be equal at run time.
class Size {
 public:
  struct Atom;
  struct Term;

  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Size symbol(SymbolId id);

  std::optional<int64_t> as_constant() const;
  std::optional<SymbolId> as_symbol() const;
  std::vector<Term> terms() const;
  void collect_symbols(std::set<SymbolId>& symbols) const;
  /// Throws Error on overflow or division by zero.
  int64_t evaluate(std::span<const int64_t> symbols) const;
  /// This size with `replacement(id)` in place of each symbol.
  Size substituted(const std::function<Size(SymbolId)>& replacement) const;
  std::string to_string() const { return spelled_with({}); }
  /// Like `to_string`, but prints symbol i as `names[i]` where that exists.
  std::string spelled_with(std::span<const std::string> names) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size floor_div(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b);
  /// An arbitrary total order, for containers.
  friend bool operator<(const Size& a, const Size& b);

 private:
  struct Formula;
  explicit Size(Formula formula);
  Formula formula() const;

  int64_t constant_ = 0;
  std::shared_ptr<const Formula> formula_;  // null for a constant
};

/// A factor that the polynomial treats as a variable: a symbol, or the floor division or maximum of
/// `left` and `right`.
struct Size::Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Max };
  Kind kind;
  SymbolId symbol;
  Size left;
  Size right;

  bool operator==(const Atom&) const = default;
  bool operator<(const Atom& other) const;
};

struct Size::Term {
  std::vector<Atom> factors;
  int64_t coefficient;
};

Size max(const Size& a, const Size& b);
inline Size min(const Size& a, const Size& b) { return a + b - max(a, b); }

using Shape = std::vector<Size>;

Size product(const Shape& shape);
Size sum_of(std::span<const Size> sizes);
std::vector<int64_t> evaluate(const Shape& shape, std::span<const int64_t> symbols);
std::string to_string(const Shape& shape);

/// The size in a typical call, computed from an example value of each symbol, and at least 1. Only
/// heuristics may use it. For a shape, this is the number of elements.
double estimate(const Size& size, std::span<const int64_t> hints);
double estimate(const Shape& shape, std::span<const int64_t> hints);

/// Whether `multiple` is provably a whole multiple of `divisor`.
inline bool divides(const Size& divisor, const Size& multiple) {
  return divisor != 0 && floor_div(multiple, divisor) * divisor == multiple;
}

}  // namespace serried
