#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/error.h"

namespace serried {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Error("a size does not fit in 64 bits");
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Error("a size does not fit in 64 bits");
  return product;
}

/// An integer polynomial in normal form, so that equal polynomials compare equal.
/// `Atom` needs `<` and `==`.
template <class Atom>
class Polynomial {
 public:
  struct Term {
    std::vector<Atom> factors;  // sorted
    int64_t coefficient;

    bool operator==(const Term&) const = default;
    bool operator<(const Term& other) const {
      if (factors == other.factors) return coefficient < other.coefficient;
      return std::lexicographical_compare(factors.begin(), factors.end(), other.factors.begin(),
                                          other.factors.end());
    }
  };

  Polynomial() = default;
  explicit Polynomial(Term term) { add(std::move(term)); }
  static Polynomial constant(int64_t value) { return Polynomial(Term{{}, value}); }
  static Polynomial atom(Atom atom) { return Polynomial(Term{{std::move(atom)}, 1}); }

  const std::vector<Term>& terms() const { return terms_; }

  std::optional<int64_t> as_constant() const {
    if (terms_.empty()) return 0;
    if (terms_.size() == 1 && terms_[0].factors.empty()) return terms_[0].coefficient;
    return std::nullopt;
  }

  Polynomial operator+(const Polynomial& other) const {
    Polynomial sum = *this;
    for (const Term& term : other.terms_) sum.add(term);
    return sum;
  }

  Polynomial operator*(const Polynomial& other) const {
    Polynomial product;
    for (const Term& a : terms_) {
      for (const Term& b : other.terms_) {
        Term term{{}, checked_mul(a.coefficient, b.coefficient)};
        std::merge(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                   std::back_inserter(term.factors));
        product.add(std::move(term));
      }
    }
    return product;
  }

  Polynomial operator-(const Polynomial& other) const { return *this + other * constant(-1); }

  /// The quotient by a single term, if that divides every term.
  std::optional<Polynomial> divided_by(const Term& divisor) const {
    Polynomial quotient;
    for (const Term& term : terms_) {
      Term part{{}, term.coefficient / divisor.coefficient};
      std::set_difference(term.factors.begin(), term.factors.end(), divisor.factors.begin(),
                          divisor.factors.end(), std::back_inserter(part.factors));
      const bool exact = term.coefficient % divisor.coefficient == 0 &&
                         part.factors.size() + divisor.factors.size() == term.factors.size();
      if (!exact) return std::nullopt;
      quotient.add(std::move(part));
    }
    return quotient;
  }

  bool operator==(const Polynomial&) const = default;
  bool operator<(const Polynomial& other) const {
    return std::lexicographical_compare(terms_.begin(), terms_.end(), other.terms_.begin(),
                                        other.terms_.end());
  }

 private:
  void add(Term term) {
    if (term.coefficient == 0) return;
    const auto alike =
        std::lower_bound(terms_.begin(), terms_.end(), term, [](const Term& a, const Term& b) {
          return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                              b.factors.end());
        });
    if (alike == terms_.end() || alike->factors != term.factors) {
      terms_.insert(alike, std::move(term));
      return;
    }
    alike->coefficient = checked_add(alike->coefficient, term.coefficient);
    if (alike->coefficient == 0) terms_.erase(alike);
  }

  // Sorted, with no zero coefficient and no two terms of the same factors. This is the normal form.
  std::vector<Term> terms_;
};

}  // namespace serried
