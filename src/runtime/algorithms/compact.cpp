#include "runtime/algorithms/compact.h"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "cost/tasks.h"

namespace serried {
namespace {

constexpr int64_t kRun = task_size::kMaskEntries;
static_assert(kRun < 1 << 16, "the count of a run must fit in 16 bits");

constexpr int kGroup = 8;  // mask bytes in one 64-bit word

// For each 8-bit pattern, the indices of its set bits. For example, 0b0110 gives {1, 2, 0, ...}.
constexpr auto kPlaces = [] {
  std::array<std::array<int64_t, kGroup>, 1 << kGroup> places{};
  for (int pattern = 0; pattern < 1 << kGroup; ++pattern) {
    for (int place = 0, found = 0; place < kGroup; ++place) {
      if ((pattern >> place & 1) != 0) places[pattern][found++] = place;
    }
  }
  return places;
}();

uint64_t word_at(const uint8_t* bytes) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Each byte of `word` is 0 or 1. The first multiplication packs the bytes into the eight bits of
// the top byte, and the second adds them up there.
uint64_t pattern_of(uint64_t word) { return word * 0x0102040810204080 >> 56; }
uint64_t ones_in(uint64_t word) { return word * 0x0101010101010101 >> 56; }

void write_one_by_one(const uint8_t* mask, int64_t at, int64_t* next, const int64_t* last) {
  for (; next < last; ++at) {
    *next = at;
    next += mask[at];
  }
}

// With less than one element in this many selected, it is faster to visit only those.
constexpr int64_t kSparse = 12;

void write_few(const uint8_t* mask, int64_t at, int64_t end, int64_t* next, const int64_t* last) {
  constexpr int kBits = 64;
  for (; end - at >= kBits; at += kBits) {
    uint64_t bits = 0;
    for (int group = 0; group < kBits; group += kGroup)
      bits |= pattern_of(word_at(mask + at + group)) << group;
    for (; bits != 0; bits &= bits - 1) *next++ = at + std::countr_zero(bits);
  }
  write_one_by_one(mask, at, next, last);
}

}  // namespace

CountedMask::CountedMask(std::span<const uint8_t> mask, const Workers& workers)
    : mask_(mask), workers_(workers), before_((mask.size() + kRun - 1) / kRun + 1) {
  for_each_run(workers, std::ssize(mask), kRun, [&](int64_t begin, int64_t end) {
    before_[begin / kRun + 1] =
        std::accumulate(mask.begin() + begin, mask.begin() + end, uint16_t{0});
  });
  std::partial_sum(before_.begin(), before_.end(), before_.begin());
}

void CountedMask::write_positions(int64_t* positions) const {
  for_each_run(workers_, std::ssize(mask_), kRun, [&](int64_t at, int64_t end) {
    const uint8_t* const mask = mask_.data();
    int64_t* next = positions + before_[at / kRun];
    int64_t* const last = positions + before_[at / kRun + 1];
    if ((last - next) * kSparse < end - at) return write_few(mask, at, end, next, last);
    // To avoid a branch for each element, this writes eight positions at a time, and advances only
    // past the valid ones. It stops when fewer than eight remain, so that it never writes into the
    // next run's output, which belongs to another task.
    for (; last - next >= kGroup; at += kGroup) {
      const uint64_t word = word_at(mask + at);
      std::array<int64_t, kGroup> group = kPlaces[pattern_of(word)];
      for (int64_t& place : group) place += at;
      std::memcpy(next, group.data(), sizeof group);
      next += ones_in(word);
    }
    write_one_by_one(mask, at, next, last);
  });
}

void CountedMask::write_ranks(int64_t* ranks) const {
  for_each_run(workers_, std::ssize(mask_), kRun, [&](int64_t begin, int64_t end) {
    std::exclusive_scan(mask_.begin() + begin, mask_.begin() + end, ranks + begin,
                        before_[begin / kRun]);
  });
}

}  // namespace serried
