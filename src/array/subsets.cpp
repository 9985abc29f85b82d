#include "array/subsets.h"

#include <cmath>

#include "core/algorithm.h"

namespace serried {
namespace {

double factorial(int n) { return std::round(std::tgamma(n + 1)); }

}  // namespace

// This decodes the combinatorial number system. The greatest member is the largest m with choose(m,
// k) <= rank, and the other members follow likewise from the rest of the rank. A k-th root in
// float32 gives m or m + 1, and an exact integer comparison decides between them. All counts are
// multiplied by k!, because integer division has no vector instructions.
Values subsets_ranked(Value ranks, int k) {
  const double orders = factorial(k);
  Value rest = ranks * static_cast<int>(orders);
  Values members;
  for (; k > 1; --k) {
    const int scale = static_cast<int>(orders / factorial(k));
    const Value power = maximum(cast(rest, DType::F32) * (1.0 / scale), 1);
    const Value root = k == 2 ? real<ScalarOp::Sqrt>(power)
                              : real<ScalarOp::Exp>(real<ScalarOp::Log>(power) * (1.0 / k));
    // The root estimates the geometric mean of m, m - 1, ..., m - k + 1. That lies below their
    // arithmetic mean by at most `gap`.
    const double gap = (k + 1) / 2.0 - std::pow(factorial(k), 1.0 / k);
    const Value guess = cast(maximum(cast(root + (k + gap) / 2, DType::I32), k - 1), DType::I64);
    // `shared` is the factor that choose(guess, k) and choose(guess - 1, k) have in common.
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
