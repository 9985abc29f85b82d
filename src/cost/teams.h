#pragma once

#include <cstdint>

namespace serried {

// How a GPU's threads share a stage. A *team* of threads shares the iterations of one *job*, which
// is a result, or a piece of the iterations of one. All answers are powers of two.

/// A group first sorts a batch in shared memory, with this many entries for each of its threads.
constexpr int kSortedByAThread = 4;
/// How many sorted runs each later launch of a sort merges into one.
constexpr int kMergedAtOnce = 4;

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

/// How the iterations of a result may be cut: into pieces, and those into pieces of pieces.
struct Tiers {
  int most;
  int64_t length;  // of a piece, in items of the tier below
};
/// If the results `may_be_skewed`, they share the `iterations`, and one of them may have most.
Tiers tiers_for(int64_t iterations, int64_t team, bool may_be_skewed, bool is_scan);
/// Whether a team would be slower on `items` whole than on pieces of them.
bool is_worth_cutting(int64_t items, int64_t length, int64_t team);

/// Whether a launch that finds the row of each element costs less than a search in each thread.
bool is_worth_finding_rows_first(int64_t elements, int64_t threads);

/// How many results each thread takes in a stage that has no iterations.
int64_t results_for_a_thread(int64_t results);

/// Whether so many threads leave no part of a large device idle.
bool fills_device(int64_t threads);

}  // namespace serried
