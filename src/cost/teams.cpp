#include "cost/teams.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cost/machine.h"

namespace serried {
namespace {

constexpr int64_t kLeastIterations = 4;  // for each thread of a team
constexpr int64_t kShortestPiece = 256;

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

// A length near the square root balances the two launches: a piece has about as many iterations as
// a result has pieces.
std::optional<int64_t> piece_length(int64_t iterations, int64_t team) {
  const int64_t length =
      ceil_pow2(std::max(kShortestPiece, static_cast<int64_t>(std::sqrt(iterations))));
  if (iterations < std::max(2 * length, 4 * kLeastIterations * team)) return std::nullopt;
  return length;
}

bool fills_device(int64_t threads) { return threads >= kGpu.busy_threads; }

}  // namespace serried
