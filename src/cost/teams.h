#pragma once

#include <cstdint>
#include <optional>

namespace serried {

// How a GPU's threads share a stage. A *team* of threads shares the iterations of one *job*, which
// is a result, or a piece of the iterations of one. All answers are powers of two.

/// The entries that one thread takes in each round of a merge sort.
constexpr int64_t kMergedByAThread = 8;

/// The threads in a group, on a device that allows `most_threads`, if each thread keeps `totals`
/// accumulators in shared memory.
int group_size(int most_threads, int totals);

/// Sizes the teams of one stage.
struct TeamModel {
  int group;                     // threads
  int64_t width;                 // results that are adjacent in memory
  bool iterations_are_adjacent;  // in memory

  int64_t team_for(int64_t jobs, int64_t iterations) const;
};

/// The length of the pieces into which `iterations` should be cut, if teams of `team` threads would
/// be too slow on them whole.
std::optional<int64_t> piece_length(int64_t iterations, int64_t team);

/// Whether so many threads leave no part of a large device idle.
bool fills_device(int64_t threads);

}  // namespace serried
