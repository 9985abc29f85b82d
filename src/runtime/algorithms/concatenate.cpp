#include "runtime/algorithms/concatenate.h"

#include <algorithm>
#include <cstring>

#include "cost/tasks.h"

namespace serried {
namespace {

/// Copies entries of one piece. Axes that follow each other in both tensors count as one.
class PieceCopier {
 public:
  PieceCopier(const View& piece, const View& result, int64_t first, int64_t bytes)
      : from_(piece.data), to_(result.data + first * bytes), run_(bytes) {
    for (size_t axis = 0; axis < piece.shape.size(); ++axis) {
      if (axis == 0 || piece.shape[axis] != 1)
        axes_.push_back(
            {piece.shape[axis], piece.strides[axis] * bytes, result.strides[axis] * bytes});
    }
    for (; axes_.size() > 1 && is_run(axes_.back()); axes_.pop_back()) run_ *= axes_.back().extent;
  }

  /// Copies the entries from `begin` to `end` along axis 0.
  void copy(int64_t begin, int64_t end) const {
    const Axis& outer = axes_[0];
    copy(0, end - begin, from_ + begin * outer.from, to_ + begin * outer.to);
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t from;  // the strides in bytes
    int64_t to;
  };

  bool is_run(const Axis& axis) const { return axis.from == run_ && axis.to == run_; }

  void copy(size_t depth, int64_t count, const std::byte* from, std::byte* to) const {
    const Axis axis = axes_[depth];
    const auto each = [&](auto work) {
      for (int64_t at = 0; at < count; ++at) work(from + at * axis.from, to + at * axis.to);
    };
    const auto each_run = [&](auto bytes) {
      each([bytes](const std::byte* a, std::byte* b) { std::memcpy(b, a, bytes); });
    };
    if (depth + 1 < axes_.size()) {
      each([&](const std::byte* a, std::byte* b) {
        copy(depth + 1, axes_[depth + 1].extent, a, b);
      });
    } else if (is_run(axis)) {
      std::memcpy(to, from, count * run_);
    } else if (run_ == 4) {
      each_run(std::integral_constant<size_t, 4>());
    } else if (run_ == 8) {
      each_run(std::integral_constant<size_t, 8>());
    } else {
      each_run(run_);
    }
  }

  const std::byte* from_;
  std::byte* to_;
  int64_t run_;  // the bytes that are contiguous in both, inside the last of `axes_`
  std::vector<Axis> axes_;
};

}  // namespace

void concatenate(std::span<const View> pieces, int axis, int bytes, const View& result,
                 const Workers& workers) {
  const int64_t elements = element_count(result.shape);
  if (elements == 0) return;
  std::vector<PieceCopier> copiers;
  std::vector<int64_t> starts{0};
  for (const View& piece : pieces) {
    if (piece.shape[axis] == 0) continue;
    copiers.emplace_back(piece, result, starts.back() * result.strides[axis], bytes);
    starts.push_back(starts.back() + piece.shape[axis]);
  }
  // A task fills a range of the result's first axis, which stays in cache from piece to piece.
  const int64_t rows = block_size::kWork / (elements / result.shape[0]) + 1;
  for_each_run(workers, result.shape[0], rows, [&](int64_t begin, int64_t end) {
    if (axis > 0) {
      for (const PieceCopier& copier : copiers) copier.copy(begin, end);
      return;
    }
    for (auto start = std::ranges::upper_bound(starts, begin) - 1; *start < end; ++start)
      copiers[start - starts.begin()].copy(std::max(begin, *start) - *start,
                                           std::min(end, start[1]) - *start);
  });
}

}  // namespace serried
