#include "cost/teams.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cost/machine.h"

namespace serried {
namespace {

// These were tuned on an H100.
constexpr int64_t kLeastIterations = 8;      // for each thread of a team
constexpr int64_t kShortestLonePiece = 256;  // if there is one tier
constexpr int64_t kShortestPiece = 32;
constexpr int64_t kMostResultsOfAThread = 4;
constexpr int64_t kLongestChain = 32;  // of a thread's additions, before a second tier pays

int64_t floor_pow2(int64_t x) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(x, 1)));
}
int64_t ceil_pow2(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

}  // namespace

// Each accumulator is budgeted eight bytes, whatever its dtype.
int group_size(int most_threads, int totals) {
  const int with_room = kGpu.shared_bytes / 8 / std::max(totals, 1);
  return static_cast<int>(floor_pow2(std::min({kGpu.group_threads, most_threads, with_room})));
}

// A team is large enough to keep the device busy, and to fill a warp if its loads can be coalesced.
// But each of its threads should get kLeastIterations, and it must fit in a group.
int64_t TeamModel::team_for(int64_t jobs, int64_t iterations) const {
  const int64_t wanted =
      std::max(ceil_pow2(kGpu.busy_threads / jobs), iterations_are_adjacent ? kGpu.warp : 1);
  // Leave room in the group for several teams side by side, so that adjacent threads access results
  // that are adjacent in memory.
  const int64_t abreast = iterations_are_adjacent ? 1 : floor_pow2(std::min(width, kGpu.warp));
  return std::min({wanted, floor_pow2(iterations / kLeastIterations), floor_pow2(group / abreast)});
}

// The longest chain of additions decides the time. It is shortest if a piece of each tier has about
// as many items as the last tier has pieces.
Tiers tiers_for(int64_t iterations, int64_t team, bool may_be_skewed, bool is_scan) {
  const int64_t square_root =
      ceil_pow2(std::max<int64_t>(kShortestLonePiece, std::lround(std::sqrt(iterations))));
  if (is_scan || (!may_be_skewed && square_root <= kLongestChain * team)) return {1, square_root};
  return {2, floor_pow2(std::max<int64_t>(kShortestPiece, std::lround(std::cbrt(iterations))))};
}

bool is_worth_cutting(int64_t items, int64_t length, int64_t team) {
  return items >= std::max(2 * length, 2 * kLeastIterations * team);
}

bool is_worth_finding_rows_first(int64_t elements, int64_t threads) {
  return fills_device(threads / 4) && threads >= 2 * elements;
}

// A GPU starts only about one group in a nanosecond, which is too slow to keep its memory busy. So
// once there are enough threads, each takes more results.
int64_t results_for_a_thread(int64_t results) {
  return std::min(kMostResultsOfAThread, floor_pow2(results / kGpu.busy_threads));
}

bool fills_device(int64_t threads) { return threads >= kGpu.busy_threads; }

}  // namespace serried
