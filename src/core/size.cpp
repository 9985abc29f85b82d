#include "core/size.h"

#include <array>
#include <tuple>

#include "core/algorithm.h"
#include "core/polynomial.h"
#include "core/scalar_op.h"

namespace serried {

struct Size::Formula {
  Polynomial<Atom> polynomial;
};

namespace {

using Kind = Size::Atom::Kind;

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) throw Error("a size is divided by zero");
  const std::array operands{Scalar::of_integer(a), Scalar::of_integer(b)};
  return evaluate(ScalarOp::FloorDiv, DType::I64, operands).integer();
}

int64_t value_of(const Size::Atom& atom, std::span<const int64_t> symbols) {
  if (atom.kind == Kind::Symbol) return symbols[atom.symbol];
  const int64_t left = atom.left.evaluate(symbols);
  const int64_t right = atom.right.evaluate(symbols);
  return atom.kind == Kind::Max ? std::max(left, right) : floor_quotient(left, right);
}

std::string text_of(const Size::Atom& atom, std::span<const std::string> names) {
  if (atom.kind == Kind::Symbol)
    return atom.symbol < count_of(names) ? names[atom.symbol] : fmt::format("s{}", atom.symbol);
  return fmt::format("{}({}, {})", atom.kind == Kind::Max ? "max" : "floor_div",
                     atom.left.spelled_with(names), atom.right.spelled_with(names));
}

}  // namespace

bool Size::Atom::operator<(const Atom& other) const {
  if (kind != other.kind || symbol != other.symbol) {
    return std::tie(kind, symbol) < std::tie(other.kind, other.symbol);
  }
  return left == other.left ? right < other.right : left < other.left;
}

Size::Size(Formula formula) {
  if (const auto value = formula.polynomial.as_constant()) {
    constant_ = *value;
  } else {
    formula_ = std::make_shared<const Formula>(std::move(formula));
  }
}

Size::Formula Size::formula() const {
  return formula_ ? *formula_ : Formula{Polynomial<Atom>::constant(constant_)};
}

Size Size::symbol(SymbolId id) {
  return Size(Formula{Polynomial<Atom>::atom({Kind::Symbol, id, 0, 0})});
}

std::optional<int64_t> Size::as_constant() const {
  return formula_ ? std::nullopt : std::optional(constant_);
}

std::optional<SymbolId> Size::as_symbol() const {
  if (!formula_ || formula_->polynomial.terms().size() != 1) return std::nullopt;
  const auto& [factors, coefficient] = formula_->polynomial.terms()[0];
  const bool bare = coefficient == 1 && factors.size() == 1 && factors[0].kind == Kind::Symbol;
  return bare ? std::optional(factors[0].symbol) : std::nullopt;
}

std::vector<Size::Term> Size::terms() const {
  return map_each(formula().polynomial.terms(),
                  [](const auto& term) { return Term{term.factors, term.coefficient}; });
}

void Size::collect_symbols(std::set<SymbolId>& symbols) const {
  if (!formula_) return;
  for (const auto& term : formula_->polynomial.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.kind == Kind::Symbol) symbols.insert(atom.symbol);
      atom.left.collect_symbols(symbols);
      atom.right.collect_symbols(symbols);
    }
  }
}

int64_t Size::evaluate(std::span<const int64_t> symbols) const {
  if (!formula_) return constant_;
  int64_t total = 0;
  for (const auto& term : formula_->polynomial.terms()) {
    int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) value = checked_mul(value, value_of(atom, symbols));
    total = checked_add(total, value);
  }
  return total;
}

Size Size::substituted(const std::function<Size(SymbolId)>& replacement) const {
  if (!formula_) return *this;
  std::vector<Size> parts;
  for (const auto& [factors, coefficient] : formula_->polynomial.terms()) {
    Size& term = parts.emplace_back(coefficient);
    for (const Atom& atom : factors) {
      const Size left = atom.left.substituted(replacement);
      const Size right = atom.right.substituted(replacement);
      if (atom.kind == Kind::Symbol) term = term * replacement(atom.symbol);
      if (atom.kind == Kind::FloorDiv) term = term * floor_div(left, right);
      if (atom.kind == Kind::Max) term = term * max(left, right);
    }
  }
  return sum_of(parts);
}

// Adding a term copies the sum, so many terms are added by halves.
Size sum_of(std::span<const Size> sizes) {
  if (sizes.size() <= 1) return sizes.empty() ? 0 : sizes[0];
  return sum_of(sizes.first(sizes.size() / 2)) + sum_of(sizes.subspan(sizes.size() / 2));
}

std::string Size::spelled_with(std::span<const std::string> names) const {
  if (!formula_) return std::to_string(constant_);
  std::vector<Term> ordered = terms();
  std::ranges::stable_partition(ordered, [](const Term& term) { return !term.factors.empty(); });
  std::string text;
  for (const auto& [factors, coefficient] : ordered) {
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text += "-";
    if (std::abs(coefficient) != 1 || factors.empty()) {
      text += fmt::format("{}{}", std::abs(coefficient), factors.empty() ? "" : "*");
    }
    text += join(factors, [&](const Atom& atom) { return text_of(atom, names); }, "*");
  }
  return text;
}

Size operator+(const Size& a, const Size& b) {
  if (!a.formula_ && !b.formula_) return checked_add(a.constant_, b.constant_);
  return Size(Size::Formula{a.formula().polynomial + b.formula().polynomial});
}

Size operator-(const Size& a, const Size& b) { return a + b * -1; }

Size operator*(const Size& a, const Size& b) {
  if (!a.formula_ && !b.formula_) return checked_mul(a.constant_, b.constant_);
  return Size(Size::Formula{a.formula().polynomial * b.formula().polynomial});
}

Size floor_div(const Size& a, const Size& b) {
  if (!a.formula_ && !b.formula_) return floor_quotient(a.constant_, b.constant_);
  const auto divisor = b.formula().polynomial;
  if (divisor.terms().size() == 1) {
    if (auto exact = a.formula().polynomial.divided_by(divisor.terms()[0])) {
      return Size(Size::Formula{std::move(*exact)});
    }
  }
  return Size(Size::Formula{Polynomial<Size::Atom>::atom({Kind::FloorDiv, 0, a, b})});
}

Size max(const Size& a, const Size& b) {
  if (const auto gap = (a - b).as_constant()) return *gap >= 0 ? a : b;
  // The operands are sorted, so that max(a, b) and max(b, a) have the same normal form.
  const bool ordered = a < b;
  return Size(Size::Formula{
      Polynomial<Size::Atom>::atom({Kind::Max, 0, ordered ? a : b, ordered ? b : a})});
}

bool operator==(const Size& a, const Size& b) {
  if (a.formula_ == b.formula_) return a.constant_ == b.constant_;
  return a.formula_ && b.formula_ && a.formula_->polynomial == b.formula_->polynomial;
}

bool operator<(const Size& a, const Size& b) {
  if (!a.formula_ && !b.formula_) return a.constant_ < b.constant_;
  if (!a.formula_ || !b.formula_) return !a.formula_;
  return a.formula_->polynomial < b.formula_->polynomial;
}

std::vector<int64_t> evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  return map_each(shape, [&](const Size& size) { return size.evaluate(symbols); });
}

Size product(const Shape& shape) {
  Size total = 1;
  for (const Size& extent : shape) total = total * extent;
  return total;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", join(shape, &Size::to_string));
}

double estimate(const Size& size, std::span<const int64_t> hints) {
  try {
    return std::max(1.0, static_cast<double>(size.evaluate(hints)));
  } catch (const Error&) {
    return 1;  // some hints are guesses, and may overflow or divide by zero
  }
}

double estimate(const Shape& shape, std::span<const int64_t> hints) {
  double total = 1;
  for (const Size& extent : shape) total *= estimate(extent, hints);
  return total;
}

}  // namespace serried
