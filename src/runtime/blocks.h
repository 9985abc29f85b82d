#pragma once

#include "loops/interpreter.h"

namespace serried {

/// Cuts a kernel's outer axis into blocks of about equal work. The cuts depend only on sizes and
/// bounds, never on the number of threads, so neither does the order of a sum.
///
/// Without a partition, blocks have a fixed number of rows. With one, a block's boundaries are
/// found on demand by a search in the bounds. Rows are never cut, so some blocks may be empty.
class Blocks {
 public:
  Blocks(const Kernel& kernel, std::span<const int64_t> symbols, std::span<const View> views);

  int64_t count() const { return count_; }
  /// The total work of all blocks, in values. One row or element counts as at most a block's work.
  int64_t work() const;
  /// The first and the last block include the partition's margins, if it may have any.
  Block operator[](int64_t number) const;
  /// Clips a block to the real rows, for stages that do not run on the margins.
  Block without_margins(Block block) const;

  /// The number of pieces that threads share, if the block is a single very long row; otherwise 0.
  int64_t pieces_of(const Block& block) const;
  int64_t positions_per_piece() const;

 private:
  int64_t start_of(int64_t row) const {
    return bounds_[(row + Partition::kStart) * bounds_stride_];
  }
  int64_t work_before(int64_t row) const;
  int64_t first_row_reaching(int64_t work) const;
  int64_t first_row(int64_t number) const;

  int64_t rows_;
  int64_t count_ = 1;
  int64_t rows_per_block_ = 1;
  int64_t block_work_ = 0;  // the work of stages that have no outer level

  // The rest is for kernels with a partition, except that all kernels use `row_work_`.
  const int64_t* bounds_ = nullptr;
  int64_t bounds_stride_ = 1;
  int64_t margin_ = 0;
  bool shares_long_rows_ = false;
  int64_t row_work_;
  int64_t element_work_;
};

}  // namespace serried
