#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "serried/export.h"

namespace serried {

struct SymbolicDim;

/// The size of an axis, or another integer that follows from sizes. It is a plain number, except in
/// a function that is being traced, in the result of `infer`, and for a ragged axis.
class SERRIED_API Dim {
 public:
  Dim() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Dim(std::integral auto value) : value_(static_cast<int64_t>(value)) {}
  /// The placeholder that stands for a ragged axis in a shape.
  static Dim ragged();

  bool is_ragged() const { return is_ragged_; }
  bool is_symbolic() const { return symbolic_ != nullptr; }
  /// The size as a number. Under `compile`, the function is compiled again for each value that the
  /// size takes. Throws DataDependentError for a size that depends on data.
  int64_t value() const;

  /// Bounds on this size, in terms of the sizes of the arguments.
  Dim lower_bound() const;
  std::optional<Dim> upper_bound() const;
  /// Replaces the named sizes by numbers. Throws Error for a name that no size has.
  Dim substitute(const std::map<std::string, int64_t>& sizes) const;

  // Internal.
  explicit Dim(std::shared_ptr<const SymbolicDim> symbolic) : symbolic_(std::move(symbolic)) {}
  const SymbolicDim* symbolic() const { return symbolic_.get(); }

 private:
  int64_t value_ = 0;
  bool is_ragged_ = false;
  std::shared_ptr<const SymbolicDim> symbolic_;
};

using Dims = std::vector<Dim>;

SERRIED_API Dim operator+(const Dim& a, const Dim& b);
SERRIED_API Dim operator-(const Dim& a, const Dim& b);
inline Dim operator-(const Dim& a) { return 0 - a; }
SERRIED_API Dim operator*(const Dim& a, const Dim& b);
/// Rounds down.
SERRIED_API Dim operator/(const Dim& a, const Dim& b);
inline Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }

// Under `compile`, the function is compiled again when a comparison comes out the other way.
SERRIED_API bool operator==(const Dim& a, const Dim& b);
SERRIED_API bool operator<=(const Dim& a, const Dim& b);
inline bool operator>=(const Dim& a, const Dim& b) { return b <= a; }
inline bool operator<(const Dim& a, const Dim& b) { return !(b <= a); }
inline bool operator>(const Dim& a, const Dim& b) { return !(a <= b); }

SERRIED_API std::string to_string(const Dim& dim);

}  // namespace serried
