#pragma once

#include <cstddef>
#include <limits>

namespace serried {

/// What a back end can do. Passes consult these flags, and never test which back end is in use.
struct Capabilities {
  /// Whether the compiler should split long reductions into partial ones and a merge. If not, the
  /// back end gets each reduction whole.
  bool takes_split_reductions = true;
  /// Whether a function such as `exp` gives the same bits in every kernel. If not, such values are
  /// stored rather than recomputed: the gradient of a maximum compares its inputs with its result,
  /// and might otherwise find no input equal to it.
  bool repeats_math_to_the_bit = true;
  /// Whether one thread runs all stages of a kernel on a block, so that scratch buffers can pass
  /// values between the stages.
  bool runs_blocks = true;
  /// Whether a stage that reduces may also store a value for each term.
  bool stores_while_reducing = true;
  /// Whether the back end uses the prefetching and streaming hints that `mark_streams` adds.
  bool takes_hints = true;
  /// Whether a scatter is fast enough on one thread. If not, every scatter becomes a sort and a
  /// segment reduction.
  bool takes_serial_updates = true;
  /// Whether a stage may overwrite a tensor, even an argument. If not, each update gives a new one.
  bool updates_in_place = true;
  /// Whether matrix products are fast. If not, they are not rewritten, and a host that has its own
  /// should use those.
  bool multiplies_matrices = true;
  /// Whether a stage may store a Place. If not, the first few of each row take a sort.
  bool selects_in_stages = true;
  /// Whether the device implements every Algorithm. If not, it only sorts and searches, and
  /// `compose_algorithms` builds the others from those.
  bool has_every_algorithm = true;
  /// Whether the device has float64. If not, running totals of float32 stay in float32.
  bool has_float64 = true;
  /// The most buffers that one stage may read and write.
  size_t most_buffers = std::numeric_limits<size_t>::max();
};

}  // namespace serried
