#include "runtime/blocks.h"

#include <algorithm>

#include "cost/model.h"
#include "cost/products.h"
#include "cost/tasks.h"

namespace serried {
namespace {

// `first_row_reaching` interpolates for kGuesses probes, and then bisects.
constexpr int kGuesses = 6;
constexpr int64_t kOvershoot = 8;  // in rows; that is one cache line of bounds

/// The product of the stage's dense extents, capped at the work of one block.
int64_t dense_work(const Stage& stage, std::span<const int64_t> symbols) {
  int64_t work = 1;
  for (const Level& level : stage.levels) {
    // A selection takes all ranks of a row in one pass.
    if (level.kind != LevelKind::Dense || (stage.selects() && &level == &stage.levels.end()[-2]))
      continue;
    work = std::min(block_size::kWork,
                    work * std::min(block_size::kWork, evaluate_size(level.end, symbols)));
  }
  return work;
}

bool sums_across_block(const Stage& stage) {
  return stage.find(LevelKind::Outer)->role == Role::Reduced;
}

/// The most values that one product of the kernel reads and writes for each row.
double widest_row_of(const Kernel& kernel, std::span<const int64_t> symbols, int64_t rows) {
  double widest = 1;
  for (const Stage& stage : kernel.stages) {
    if (!stage.product) continue;
    const int64_t entries = stage.find(LevelKind::Ragged) != nullptr
                                ? kernel.partition->elements.evaluate(symbols)
                                : rows;
    widest = std::max(widest, static_cast<double>(stage.product->own_values.evaluate(symbols)) *
                                  static_cast<double>(entries) /
                                  static_cast<double>(std::max<int64_t>(rows, 1)));
  }
  return widest;
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t rounded_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/// The number of blocks of about `wanted` entries. A few large ones are shared evenly by more
/// numbers of threads if they are a power of two.
int64_t blocks_of(int64_t entries, int64_t wanted) {
  const int64_t count = std::max(divide_up(entries, wanted), block_size::kFewestBlocks);
  return count > block_size::kEnoughBlocks / 4
             ? count
             : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count + count / 2)));
}

}  // namespace

Blocks::Blocks(const Kernel& kernel, std::span<const int64_t> symbols, std::span<const View> views)
    : rows_(kernel.rows.evaluate(symbols)),
      row_work_(block_size::kLeastWork),
      element_work_(block_size::kLeastWork) {
  bool rows_are_innermost = false;
  int wide_stages = 0;
  // What the products want in a block.
  int64_t wanted_rows = 0;
  int64_t wanted_elements = 0;
  double multiply_adds = 0;  // for each row
  double row_cost = 0;       // of the products along the rows, for each of those
  double element_cost = 0;
  bool sums_rows = false;
  const double widest_row = widest_row_of(kernel, symbols, rows_);
  for (const Stage& stage : kernel.stages) {
    if (stage.find(LevelKind::Outer) == nullptr) {
      block_work_ = std::max(block_work_, dense_work(stage, symbols));
      continue;
    }
    const bool has_elements = stage.find(LevelKind::Ragged) != nullptr;
    int64_t& work = has_elements ? element_work_ : row_work_;
    int64_t own = 0;
    if (const auto& product = stage.product) {
      own = std::min(block_size::kWork, product->own_values.evaluate(symbols));
      int64_t& wanted = has_elements ? wanted_elements : wanted_rows;
      const int64_t entries = has_elements ? kernel.partition->elements.evaluate(symbols) : rows_;
      const int64_t shared = product->shared_values.evaluate(symbols);
      const bool sums = sums_across_block(stage);
      int64_t least = least_rows_of_product(entries, own, shared, sums, kernel.stages.size() == 1);
      if (!sums && !has_elements) least = std::min(least, most_rows_of_product(shared, widest_row));
      wanted = std::max(wanted, least);
      multiply_adds += static_cast<double>(shared);
      (has_elements ? element_cost : row_cost) += static_cast<double>(shared);
      sums_rows |= !has_elements && sums;
    } else {
      own = dense_work(stage, symbols);
    }
    if (has_elements) element_cost += step_cost::kPlain * static_cast<double>(own);
    work = std::max(work, own);
    if (has_elements && is_wide(static_cast<double>(own))) ++wide_stages;
    rows_are_innermost |= stage.levels.size() > 1 && stage.levels.back().kind == LevelKind::Outer;
  }
  const int64_t least = kernel.least_block_size.evaluate(symbols);
  if (const auto& partition = kernel.partition) {
    const View& bounds = views[partition->bounds];
    bounds_ = reinterpret_cast<const int64_t*>(bounds.data);
    bounds_stride_ = bounds.strides[0];
    margin_ = partition->covers ? 0 : 1;
    shares_long_rows_ = kernel.long_rows.has_value();
    count_ = std::max<int64_t>(divide_up(work_before(rows_), block_size::kWork), 1);
    if (wide_stages == 1)
      count_ /= std::clamp<int64_t>(count_ / block_size::kEnoughBlocks, 1, block_size::kMostGrowth);
    // Packing a weight matters less, the more of the time goes to the elements.
    const double outweighs = element_cost * static_cast<double>(start_of(rows_)) /
                             std::max(1.0, row_cost * static_cast<double>(rows_));
    if (!sums_rows && outweighs > 1)
      wanted_rows = static_cast<int64_t>(static_cast<double>(wanted_rows) / outweighs);
    if (wanted_rows > 0) count_ = std::min(count_, blocks_of(rows_, wanted_rows));
    if (wanted_elements > 0) count_ = std::min(count_, blocks_of(start_of(rows_), wanted_elements));
    if (least > 0) count_ = std::clamp<int64_t>(start_of(rows_) / least, 1, count_);
    return;
  }
  rows_per_block_ = block_size::kWork / row_work_;
  if (wanted_rows > rows_per_block_)
    rows_per_block_ = std::max(rows_per_block_, divide_up(rows_, blocks_of(rows_, wanted_rows)));
  if (least > rows_per_block_) rows_per_block_ = rows_ / std::max<int64_t>(rows_ / least, 1) + 1;
  if (rows_are_innermost || rows_per_block_ > block_size::kVectorRows) {
    rows_per_block_ = rounded_up(rows_per_block_, block_size::kVectorRows);
  }
  const auto is_adjacent = [&](const Kernel::RowAxis& one) {
    return views[one.buffer].strides[one.axis] == 1;
  };
  if (kernel.has_adjacent_rows || std::ranges::any_of(kernel.strided_row_axes, is_adjacent))
    rows_per_block_ = rounded_up(rows_per_block_, block_size::kAdjacentRows);
  const int64_t shares = least_blocks_of_product(multiply_adds * static_cast<double>(rows_));
  if (least == 0 && shares > 1 && divide_up(rows_, rows_per_block_) < shares)
    rows_per_block_ = divide_up(rows_, shares);
  count_ = divide_up(rows_, rows_per_block_);
}

int64_t Blocks::work() const {
  return (bounds_ != nullptr ? work_before(rows_) : rows_ * row_work_) + block_work_;
}

int64_t Blocks::work_before(int64_t row) const {
  return row * row_work_ + (start_of(row) - start_of(0)) * element_work_;
}

// Finds the first row that has at least `work` before it. Each probe of the bounds is a cache miss,
// so the first few interpolate from the mean work of a row. They aim slightly past the target, so
// that the interval shrinks from both sides.
int64_t Blocks::first_row_reaching(int64_t work) const {
  const int64_t mean = work_before(rows_) / std::max<int64_t>(rows_, 1);
  int64_t low = 0;
  int64_t high = rows_;
  int64_t guess = mean > 0 ? work / mean : 0;
  for (int probe = 0; low < high; ++probe) {
    const int64_t row = probe < kGuesses ? std::clamp(guess, low, high - 1) : (low + high) / 2;
    const int64_t missing = work - work_before(row);
    missing > 0 ? low = row + 1 : high = row;
    guess = row + missing / mean + (missing > 0 ? kOvershoot : -kOvershoot);
  }
  return low;
}

int64_t Blocks::first_row(int64_t number) const {
  if (bounds_ == nullptr) return std::min(rows_, number * rows_per_block_);
  if (number == 0) return -margin_;
  if (number == count_) return rows_ + margin_;
  const int64_t each = work_before(rows_) / count_;
  const int64_t work = each * number;
  const int64_t low = first_row_reaching(work);
  // A cut normally moves forward to the next row boundary. The first cut that falls inside a long
  // row moves back to the row's start instead, and the next one moves to its end, so the row gets a
  // block of its own.
  const bool is_first_in_row = low > 0 && work - each <= work_before(low - 1);
  return is_first_in_row && pieces_of({low - 1, low}) > 0 ? low - 1 : low;
}

int64_t Blocks::positions_per_piece() const {
  return std::max(block_size::kWork / element_work_, block_size::kShortestPiece);
}

int64_t Blocks::pieces_of(const Block& block) const {
  const bool is_one_row = block.end == block.begin + 1 && block.begin >= 0 && block.end <= rows_;
  if (!shares_long_rows_ || !is_one_row) return 0;
  const int64_t length = start_of(block.end) - start_of(block.begin);
  return length < block_size::kLeastPieces * positions_per_piece()
             ? 0
             : divide_up(length, positions_per_piece());
}

Block Blocks::operator[](int64_t number) const {
  Block block{first_row(number), first_row(number + 1), number};
  if (bounds_ != nullptr) {
    block.first_position = start_of(block.begin);
    block.end_position = start_of(block.end);
  }
  return block;
}

Block Blocks::without_margins(Block block) const {
  block.begin = std::max<int64_t>(block.begin, 0);
  block.end = std::min(block.end, rows_);
  return block;
}

}  // namespace serried
