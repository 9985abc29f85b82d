#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cost/machine.h"

// How work is cut into tasks for the threads of a processor. The cuts decide the order of a sum, so
// they follow from the baseline machine, and never from the one at hand or the number of threads.

/// The blocks of a kernel. Work is counted in values: a row or an element with 32 features is 32.
namespace serried::block_size {

/// Four float32 buffers of this length fit in the second cache, and so stay there from one stage to
/// the next.
constexpr int64_t work_on(const Machine& machine) { return machine.second_cache_bytes / 16; }
constexpr int64_t kWork = work_on(kBaseline);
/// A row or an element counts as at least this much, which limits the size of a block's scratch.
constexpr int64_t kLeastWork = 2;
/// A dense block that is longer than this, or whose rows are the innermost level, is rounded up to
/// a multiple of this many rows, so that vectors across rows are full.
constexpr int64_t kVectorRows = 64;

/// Where the rows of a buffer are adjacent in memory, a block has a multiple of this many.
constexpr int64_t kAdjacentRows = kCacheLine / sizeof(float);

/// If only one stage handles wide elements, they need not stay in cache for a later stage, so
/// blocks may be larger. That pays because every block starts with cache misses. Blocks grow by a
/// factor of at most kMostGrowth, and only while kEnoughBlocks of them remain.
constexpr int64_t kMostGrowth = 4;
constexpr int64_t kEnoughBlocks = 128;

/// A product's blocks grow to make up for the weights that each one reads, but only while this many
/// remain.
constexpr int64_t kFewestBlocks = 4;

/// A row is shared among threads only if it is at least this many pieces long.
constexpr int64_t kLeastPieces = 16;
/// A piece of a row, or one of Halide's chunks, has at least this many elements, which limits the
/// memory for partial results.
constexpr int64_t kShortestPiece = 64;

}  // namespace serried::block_size

/// The tasks of everything else that threads share.
namespace serried::task_size {

/// A thread claims up to this many consecutive tasks at a time.
constexpr int64_t kMostAtOnce = 8;
/// Claims shrink so that about this many remain in each share, and the threads finish together.
constexpr int64_t kRoundsLeft = 4;

/// A recorded call with no more work than this takes only a few microseconds.
constexpr int64_t kBriefWork = block_size::kWork / 4;
/// The most temporary memory of a recorded call. Each thread keeps what its calls have needed.
constexpr int64_t kMostReplayedBytes = 2 * kBaseline.second_cache_bytes;
/// Beyond this many blocks in a kernel, planning it again takes no time to speak of, even though
/// the kernel has pushed the planner out of the caches.
constexpr int64_t kMostReplayedBlocks = 2048;

/// The entries of a mask that one task compacts. It counts them in 16 bits.
constexpr int64_t kMaskEntries = std::min<int64_t>(block_size::kWork, 1 << 15);
/// The keys that one task sorts or groups. They take eight bytes each instead of four.
constexpr int64_t kKeys = block_size::kWork / 2;
/// The values that one task looks up. Each is a binary search.
constexpr int64_t kSearches = kKeys / 8;
/// The most threads that share the writes to a vector, as each needs a bit for every element, and
/// how many writes ahead each prefetches their targets, and their places and values.
constexpr int64_t kMostWriters = 16;
constexpr int64_t kWritesAhead = 64;
constexpr int64_t kReadsAhead = 512;

}  // namespace serried::task_size

/// Which method a sort takes.
namespace serried::sort_method {

/// A heap is faster than a sort if there are more than this many entries for each one that is
/// wanted.
constexpr int64_t kEntriesForEachWanted = 256;
/// In a list of at most this length, it is fastest to count the entries before each.
constexpr int64_t kMostCounted = 32;
/// If at most this many of each row are wanted, a stage selects them.
constexpr int kMostSelected = 64;

/// Keys of a smaller range are sorted by counting, with counters that fit in the first cache.
constexpr uint64_t kMostCounters = kBaseline.first_cache_bytes / sizeof(int64_t);
/// From this many keys on, counting twice is faster than a quicksort too.
constexpr int64_t kLeastForTwoDigits = 4 * kMostCounters;
/// Threads share a sort by splitting it into buckets, at every so many entries of a sample. The
/// buckets then differ by a few percent.
constexpr int64_t kSamplesForEachBucket = 1024;
/// A selection from a long list sorts a sample, and then only the entries that lie within the
/// margin around the wanted rank there. That is four standard deviations, so it seldom has to sort
/// all.
constexpr int64_t kSelectionSample = 4096;
constexpr int64_t kSelectionMargin = 128;
/// This many binary searches run side by side, so that their cache misses overlap.
constexpr int kSearchesAtOnce = 16;
/// Keys are ranked through a table if their range is less than this many times their count.
constexpr uint64_t kTableForEachKey = 4;

/// From this many keys times threads on, `group_by` first deals its keys into buckets that each fit
/// in the first cache. With more than kMostBuckets, that first round would miss the cache itself.
constexpr int64_t kWorthTwoRounds = 1 << 18;
constexpr int64_t kKeysPerBucket = kBaseline.first_cache_bytes / sizeof(int64_t);
constexpr int64_t kMostBuckets = kBaseline.first_cache_bytes / kCacheLine;

}  // namespace serried::sort_method
