#include "array/subsets.h"

#include <cmath>

#include "core/algorithm.h"

namespace serried {
namespace {

double factorial(int n) { return std::round(std::tgamma(n + 1)); }

}  // namespace

// The greatest member is the last m with choose(m, k) <= rank. A root in float32 gives m or m + 1,
// and integers decide. All counts are times k!, as a division of integers has no vector form.
Values subsets_ranked(Value ranks, int k) {
  const double orders = factorial(k);
  Value rest = ranks * static_cast<int>(orders);
  Values members;
  for (; k > 1; --k) {
    const int scale = static_cast<int>(orders / factorial(k));
    const Value power = maximum(cast(rest, DType::F32) * (1.0 / scale), 1);
    const Value root = k == 2 ? real<ScalarOp::Sqrt>(power)
                              : real<ScalarOp::Exp>(real<ScalarOp::Log>(power) * (1.0 / k));
    // The geometric mean of k numbers in a row is below their middle by no more than this.
    const double gap = (k + 1) / 2.0 - std::pow(factorial(k), 1.0 / k);
    const Value guess = cast(maximum(cast(root + (k + gap) / 2, DType::I32), k - 1), DType::I64);
    Value shared = (guess - 1) * scale;
    for (int i = 2; i < k; ++i) shared = shared * (guess - i);
    const Value is_over = guess * shared > rest;
    members.push_back(where(is_over, guess - 1, guess));
    rest = rest - where(is_over, guess - k, guess) * shared;
  }
  if (members.empty()) return {ranks};
  const Value last = cast(cast(rest, DType::F32) * (1 / orders) + 0.5, DType::I32);
  return concatenated(members, {cast(last, DType::I64)});
}

}  // namespace serried
