#include "array/subsets.h"

#include "backends/llvm/jit.h"
#include "harness.h"

namespace serried::testing {
namespace {

// A rounding would show where the greatest member changes: from {m - k, ..., m - 1} to
// {0, ..., k - 2, m}.
TEST(Subsets, AreExactUpToTheLargestRank) {
  for (int k = 2; k <= kLargestTuple; ++k) {
    std::vector<Scalar> ranks;
    for (int64_t m = k, rank = 1; static_cast<double>(rank) < kMostTuples; ++m) {
      ranks.insert(ranks.end(), {Scalar::of_integer(rank - 1), Scalar::of_integer(rank)});
      rank = rank * (m + 1) / (m + 1 - k);
    }
    Graph graph;
    for (const Value member : subsets_ranked(input(graph, {DType::I64, {std::ssize(ranks)}}), k))
      returns(member);
    const std::vector<Array> members = run(graph, cpu::kBackend, {Array::of(ranks)});
    for (int64_t at = 0; at < std::ssize(ranks); at += 2) {
      const int64_t m = k + at / 2;
      for (int i = 0; i < k; ++i) {
        ASSERT_EQ(members[i][at].integer(), m - 1 - i) << k;
        ASSERT_EQ(members[i][at + 1].integer(), i == 0 ? m : k - 1 - i) << k;
      }
    }
  }
}

}  // namespace
}  // namespace serried::testing
