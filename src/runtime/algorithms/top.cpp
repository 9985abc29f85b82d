#include "runtime/algorithms/top.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "cost/tasks.h"
#include "runtime/algorithms/keys.h"

namespace serried {
namespace {

// Vectors of this size exist on every processor.
template <class T>
using Vector [[gnu::vector_size(16)]] = T;

constexpr int kMostCandidates = 4 * sort_method::kMostSelected;

template <class T, bool kDescending>
class Selector {
 public:
  Selector(const T* values, int64_t stride, int64_t length)
      : values_(values), stride_(stride), length_(length) {}

  void select(std::span<int64_t> positions) const {
    const int64_t count = std::ssize(positions);
    if (length_ == 2 && by_counting_few<2>(positions)) return;
    if (length_ == 3 && by_counting_few<3>(positions)) return;
    if (length_ == 4 && by_counting_few<4>(positions)) return;
    if (stride_ != 1 && length_ <= sort_method::kMostCounted) {
      std::array<T, sort_method::kMostCounted> adjacent;
      for (int64_t at = 0; at < length_; ++at) adjacent[at] = values_[at * stride_];
      return Selector(adjacent.data(), 1, length_).select(positions);
    }
    if (stride_ == 1 && count <= sort_method::kMostSelected) {
      if (length_ <= sort_method::kMostCounted ? by_counting(positions)
          : count <= 4                         ? by_threshold<8>(positions)
          : count <= 20                        ? by_threshold<32>(positions)
                        : by_threshold<2 * sort_method::kMostSelected>(positions))
        return;
    }
    by_heap(positions);
  }

 private:
  static constexpr int kLanes = 16 / sizeof(T);

  static auto precedes(auto a, auto b) { return kDescending ? a > b : a < b; }
  static Vector<T> vector_at(const T* values) {
    Vector<T> vector;
    std::memcpy(&vector, values, sizeof(vector));
    return vector;
  }
  static bool is_any(auto lanes) {
    const auto halves = std::bit_cast<std::array<uint64_t, 2>>(lanes);
    return (halves[0] | halves[1]) != 0;
  }

  /// The place of `values[own]` in the stable order. There is no branch to mispredict.
  static int rank_of(const T* values, int count, int own) {
    int rank = 0;
    for (int other = 0; other < count; ++other) {
      const bool is_tied = values[other] == values[own];
      rank += static_cast<int>(precedes(values[other], values[own]) | (is_tied & (other < own)));
    }
    return rank;
  }

  // The methods that compare values give false if they meet NaN, or too many candidates.

  bool by_counting(std::span<int64_t> positions) const {
    const auto count = static_cast<int>(length_);
    if (std::any_of(values_, values_ + count, [](T x) { return std::isnan(x); })) return false;
    // Every rank occurs once, unless another thread changes the user's tensor meanwhile.
    std::array<int, kMostCandidates> order;
    std::fill_n(order.begin(), positions.size(), 0);
    for (int own = 0; own < count; ++own) order[rank_of(values_, count, own)] = own;
    std::copy_n(order.begin(), positions.size(), positions.begin());
    return true;
  }

  // With a constant length, such as that of a point's coordinates, the values stay in registers.
  template <int kLength>
  bool by_counting_few(std::span<int64_t> positions) const {
    std::array<T, kLength> values;
    for (int at = 0; at < kLength; ++at) values[at] = values_[at * stride_];
    if (std::ranges::any_of(values, [](T x) { return std::isnan(x); })) return false;
    std::array<int64_t, kLength> order{};
    for (int own = 0; own < kLength; ++own) order[rank_of(values.data(), kLength, own)] = own;
    for (int rank = 0; rank < kLength; ++rank) {
      if (rank < std::ssize(positions)) positions[rank] = order[rank];
    }
    return true;
  }

  // The row is dealt into kGroups, whose best values take one pass in vectors. At least `count`
  // values are as good as the `count`-th of those, and few others are.
  template <int kGroups>
  bool by_threshold(std::span<int64_t> positions) const {
    if (length_ < kGroups) return by_counting(positions);
    std::array<T, kGroups> best;
    std::copy_n(values_, kGroups, best.begin());
    auto is_nan = Vector<T>{} != Vector<T>{};
    const int64_t whole = length_ / kGroups * kGroups;
    for (int64_t first = 0; first < whole; first += kGroups) {
#pragma GCC unroll 32
      for (int group = 0; group < kGroups; group += kLanes) {
        const Vector<T> next = vector_at(values_ + first + group);
        const Vector<T> own = vector_at(&best[group]);
        const Vector<T> better = precedes(next, own) ? next : own;
        std::memcpy(&best[group], &better, sizeof(better));
        is_nan |= next != next;  // NOLINT(misc-redundant-expression)
      }
    }
    if (is_any(is_nan)) return false;
    std::array<T, kGroups> sorted{};
    for (int group = 0; group < kGroups; ++group)
      sorted[rank_of(best.data(), kGroups, group)] = best[group];
    return among_candidates(sorted[positions.size() - 1], positions);
  }

  bool among_candidates(T threshold, std::span<int64_t> positions) const {
    constexpr int kRun = 2 * kLanes;
    std::array<int64_t, kMostCandidates + 1> runs;
    int found = 0;
    const int64_t whole = length_ / kRun * kRun;
    for (int64_t first = 0; first < whole && found < kMostCandidates; first += kRun) {
      const auto is_worse = precedes(threshold, vector_at(values_ + first)) &
                            precedes(threshold, vector_at(values_ + first + kLanes));
      runs[found] = first;
      found += static_cast<int>(is_any(~is_worse));
    }
    if (found == kMostCandidates) return false;
    runs[found++] = whole;

    std::array<T, kMostCandidates + kRun> candidates;
    std::array<int64_t, kMostCandidates + kRun> places;
    int count = 0;
    for (const int64_t first : std::span(runs).first(found)) {
      for (int64_t at = first; at < std::min(first + kRun, length_); ++at) {
        candidates[count] = values_[at];
        places[count] = at;
        count += static_cast<int>(!precedes(threshold, values_[at]));
      }
      if (count > kMostCandidates) return false;
    }
    // Another thread may have changed the user's tensor since the first pass.
    std::array<int64_t, kMostCandidates> order;
    if (count < std::ssize(positions) ||
        !Selector(candidates.data(), 1, count).by_counting({order.data(), positions.size()}))
      return false;
    for (size_t i = 0; i < positions.size(); ++i) positions[i] = places[order[i]];
    return true;
  }

  // The heap is the result itself, with the worst of the values so far on top.
  void by_heap(std::span<int64_t> positions) const {
    const auto key = [&](int64_t at) {
      const uint64_t ascending = key_of(values_[at * stride_]);
      return std::pair(kDescending ? ~ascending : ascending, at);
    };
    for (int64_t at = 0; at < std::ssize(positions); ++at) positions[at] = at;
    std::ranges::make_heap(positions, {}, key);
    for (int64_t at = std::ssize(positions); at < length_; ++at) {
      if (key(at) > key(positions[0])) continue;
      std::ranges::pop_heap(positions, {}, key);
      positions.back() = at;
      std::ranges::push_heap(positions, {}, key);
    }
    std::ranges::sort_heap(positions, {}, key);
  }

  const T* values_;
  int64_t stride_;
  int64_t length_;
};

}  // namespace

void write_top_positions(const void* values, int64_t stride, int64_t length, int64_t dtype,
                         int64_t descending, int64_t* positions, int64_t count) noexcept {
  const auto select = [&]<class T>(const T* typed) {
    const std::span result(positions, count);
    descending != 0 ? Selector<T, true>(typed, stride, length).select(result)
                    : Selector<T, false>(typed, stride, length).select(result);
  };
  switch (static_cast<DType>(dtype)) {
    case DType::I32: return select(static_cast<const int32_t*>(values));
    case DType::I64: return select(static_cast<const int64_t*>(values));
    case DType::F32: return select(static_cast<const float*>(values));
    default: return select(static_cast<const double*>(values));
  }
}

}  // namespace serried
