#include "runtime/blocks.h"

#include <algorithm>

#include "cost/model.h"

namespace serried {
namespace {

// Work counts values.
constexpr int64_t kBlockWork = Machine{}.block_values();
constexpr int64_t kLeastWork = 2;    // of a row or an element, which keeps scratch small
constexpr int64_t kVectorRows = 64;  // whole vectors, where the rows are what is vectorised

// Where only one stage reads wide elements, they need not stay, and blocks may grow. Each starts
// by waiting for memory.
constexpr int64_t kMostGrowth = 4;
constexpr int64_t kEnoughBlocks = 128;

constexpr int64_t kLeastPieces = 16;    // of a row that threads share
constexpr int64_t kShortestPiece = 64;  // which keeps partial results small

constexpr int kGuesses = 6;
constexpr int64_t kOvershoot = 8;  // rows, a cache line of bounds

int64_t dense_work(const Stage& stage, std::span<const int64_t> symbols) {
  int64_t work = 1;
  for (const Level& level : stage.levels) {
    if (level.kind != LevelKind::Dense) continue;
    work = std::min(kBlockWork, work * std::min(kBlockWork, evaluate_size(level.end, symbols)));
  }
  return work;
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

Blocks::Blocks(const Kernel& kernel, std::span<const int64_t> symbols, std::span<const View> views)
    : rows_(kernel.rows.evaluate(symbols)), row_work_(kLeastWork), element_work_(kLeastWork) {
  bool rows_are_innermost = false;
  int wide_stages = 0;
  for (const Stage& stage : kernel.stages) {
    if (stage.find(LevelKind::Outer) == nullptr) {
      block_work_ = std::max(block_work_, dense_work(stage, symbols));
      continue;
    }
    const bool has_elements = stage.find(LevelKind::Ragged) != nullptr;
    int64_t& work = has_elements ? element_work_ : row_work_;
    const int64_t own = dense_work(stage, symbols);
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
    count_ = std::max<int64_t>(divide_up(work_before(rows_), kBlockWork), 1);
    if (wide_stages == 1) count_ /= std::clamp<int64_t>(count_ / kEnoughBlocks, 1, kMostGrowth);
    if (least > 0) count_ = std::clamp<int64_t>(start_of(rows_) / least, 1, count_);
    return;
  }
  rows_per_block_ = kBlockWork / row_work_;
  if (least > rows_per_block_) rows_per_block_ = rows_ / std::max<int64_t>(rows_ / least, 1) + 1;
  if (rows_are_innermost || rows_per_block_ > kVectorRows) {
    rows_per_block_ = divide_up(rows_per_block_, kVectorRows) * kVectorRows;
  }
  count_ = divide_up(rows_, rows_per_block_);
}

int64_t Blocks::work() const {
  return (bounds_ != nullptr ? work_before(rows_) : rows_ * row_work_) + block_work_;
}

int64_t Blocks::work_before(int64_t row) const {
  return row * row_work_ + (start_of(row) - start_of(0)) * element_work_;
}

// Each probe is a cache miss, so the first few assume that rows are alike, and aim just past the
// target from either side.
int64_t Blocks::first_row_after(int64_t work) const {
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
  const int64_t low = first_row_after(work);
  // The first cut that falls in a long row goes before it, which leaves it a block of its own.
  const bool is_first_in_row = low > 0 && work - each <= work_before(low - 1);
  return is_first_in_row && pieces_of({low - 1, low}) > 0 ? low - 1 : low;
}

int64_t Blocks::positions_per_piece() const {
  return std::max(kBlockWork / element_work_, kShortestPiece);
}

int64_t Blocks::pieces_of(const Block& block) const {
  const bool is_one_row = block.end == block.begin + 1 && block.begin >= 0 && block.end <= rows_;
  if (!shares_long_rows_ || !is_one_row) return 0;
  const int64_t length = start_of(block.end) - start_of(block.begin);
  return length < kLeastPieces * positions_per_piece() ? 0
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
