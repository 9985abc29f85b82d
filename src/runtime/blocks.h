#pragma once

#include "loops/interpreter.h"

namespace serried {

/// A kernel's axis, cut into blocks of about equal work. The cuts depend on sizes and bounds
/// alone, never on the threads, so neither do the results.
class Blocks {
 public:
  Blocks(const Kernel& kernel, std::span<const int64_t> symbols, std::span<const View> views);

  int64_t count() const { return count_; }
  /// Of all blocks, in values. A wide row or element counts for no more than a block.
  int64_t work() const;
  /// The first and the last block take in the margins of a partition, if it may have any.
  Block operator[](int64_t number) const;
  /// The same block for a stage that runs only on real rows.
  Block without_margins(Block block) const;

  /// Into how many pieces a block is cut, if it is a single, very long row; else 0.
  int64_t pieces_of(const Block& block) const;
  int64_t positions_per_piece() const;

 private:
  int64_t start_of(int64_t row) const {
    return bounds_[(row + Partition::kStart) * bounds_stride_];
  }
  int64_t work_before(int64_t row) const;
  int64_t first_row_after(int64_t work) const;
  int64_t first_row(int64_t number) const;

  int64_t rows_;
  int64_t count_ = 1;
  int64_t rows_per_block_ = 1;
  int64_t block_work_ = 0;  // of stages that run once for each block

  // For a kernel with a partition.
  const int64_t* bounds_ = nullptr;
  int64_t bounds_stride_ = 1;
  int64_t margin_ = 0;
  bool shares_long_rows_ = false;
  int64_t row_work_;
  int64_t element_work_;
};

}  // namespace serried
