#pragma once

#include <cstddef>
#include <limits>

namespace serried {

/// What a back end can do. Passes ask this, and never which back end it is.
struct Capabilities {
  /// Whether it wants long reductions cut into pieces for it. If not, it gets them whole.
  bool takes_split_reductions = true;
  /// Whether a function such as `exp` gives the same bits in every kernel. If not, none is computed
  /// twice, or a maximum might not find its winner.
  bool repeats_math_to_the_bit = true;
  /// Whether a thread runs all stages of a kernel on one block, and so can keep scratch for it.
  bool runs_blocks = true;
  /// Whether a stage that reduces may also store a value for each term.
  bool stores_while_reducing = true;
  /// Whether it wants to know what passes between main memory and the caches.
  bool takes_hints = true;
  /// Whether one thread is fast enough for a scatter. If not, each is sorted into a reduction.
  bool takes_serial_updates = true;
  /// If not, it sorts and searches, and the other algorithms are composed of that.
  bool has_every_algorithm = true;
  /// If not, running totals of float32 stay in float32.
  bool has_float64 = true;
  /// That one stage may read and write.
  size_t most_buffers = std::numeric_limits<size_t>::max();
};

}  // namespace serried
