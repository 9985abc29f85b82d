// Multiply-adds that depend on no memory, for `bare_products.py`, which builds this for the
// processor at hand.
#include <array>
#include <cstdint>

namespace {

#ifdef __AVX512F__
constexpr int kBytes = 64;
#else
constexpr int kBytes = 32;
#endif
using Vector [[gnu::vector_size(kBytes)]] = float;

}  // namespace

/// Returns how many multiply-adds of float32 it has done.
extern "C" int64_t multiply_adds(int64_t rounds, float factor, float* sink) {
  std::array<Vector, 12> sums{};
  float start = 0;
  for (Vector& sum : sums) sum += ++start;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) *sink += sum[0] + sum[kBytes / sizeof(float) - 1];
  return rounds * static_cast<int64_t>(sizeof(sums) / sizeof(float));
}
