#pragma once

#include <span>
#include <vector>

#include "runtime/workers.h"

namespace serried {

/// A mask of zeros and ones, counted in runs so that threads can go through it in parallel.
class CountedMask {
 public:
  CountedMask(std::span<const uint8_t> mask, const Workers& workers);

  int64_t count() const { return before_.back(); }
  /// The positions of the ones, in order.
  void write_positions(int64_t* positions) const;
  /// For each element, the ones before it.
  void write_ranks(int64_t* ranks) const;

 private:
  std::span<const uint8_t> mask_;
  const Workers& workers_;
  std::vector<int64_t> before_;  // the ones before each run
};

}  // namespace serried
