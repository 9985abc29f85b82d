#pragma once

#include <span>
#include <vector>

#include "runtime/workers.h"

namespace serried {

/// A mask of zeros and ones, with the number of ones before each fixed-length run of it. Those
/// counts let threads process the runs independently.
class CountedMask {
 public:
  CountedMask(std::span<const uint8_t> mask, const Workers& workers);

  int64_t count() const { return before_.back(); }
  /// Writes the positions of the ones, in ascending order.
  void write_positions(int64_t* positions) const;
  /// Writes, for each element, the number of ones before it.
  void write_ranks(int64_t* ranks) const;

 private:
  std::span<const uint8_t> mask_;
  const Workers& workers_;
  std::vector<int64_t> before_;  // the ones before each run
};

}  // namespace serried
