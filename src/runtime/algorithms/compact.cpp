#include "runtime/algorithms/compact.h"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "cost/machine.h"

namespace serried {
namespace {

constexpr int64_t kRun = Machine{}.block_values();  // elements for each task
constexpr int kGroup = 8;                           // elements, which are one word

// For each pattern of a group, the places of its ones.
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

// A multiplication brings the low bit of each byte into the top byte.
uint64_t pattern_of(uint64_t word) { return word * 0x0102040810204080 >> 56; }
uint64_t ones_in(uint64_t word) { return word * 0x0101010101010101 >> 56; }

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
  for_each_run(workers_, std::ssize(mask_), kRun, [&](int64_t at, int64_t /*end*/) {
    const uint8_t* const mask = mask_.data();
    int64_t* next = positions + before_[at / kRun];
    int64_t* const last = positions + before_[at / kRun + 1];
    // Writes a whole group and keeps its ones, which takes no branch.
    for (; last - next >= kGroup; at += kGroup) {
      const uint64_t word = word_at(mask + at);
      std::array<int64_t, kGroup> group = kPlaces[pattern_of(word)];
      for (int64_t& place : group) place += at;
      std::memcpy(next, group.data(), sizeof group);
      next += ones_in(word);
    }
    for (; next < last; ++at) {
      *next = at;
      next += mask[at];
    }
  });
}

void CountedMask::write_ranks(int64_t* ranks) const {
  for_each_run(workers_, std::ssize(mask_), kRun, [&](int64_t begin, int64_t end) {
    std::exclusive_scan(mask_.begin() + begin, mask_.begin() + end, ranks + begin,
                        before_[begin / kRun]);
  });
}

}  // namespace serried
