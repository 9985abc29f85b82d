#include "runtime/algorithms/sort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/polynomial.h"
#include "cost/tasks.h"
#include "loops/program.h"
#include "runtime/algorithms/key_sorter.h"
#include "runtime/algorithms/keys.h"
#include "runtime/algorithms/parts.h"
#include "runtime/algorithms/top.h"
#include "runtime/memory.h"

namespace serried {
namespace {

template <class T>
struct Matrix {
  explicit Matrix(const View& view)
      : data(reinterpret_cast<const T*>(view.data)),
        rows(view.shape[0]),
        columns(view.shape[1]),
        row_stride(view.strides[0]),
        column_stride(view.strides[1]) {}

  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  T operator()(int64_t row, int64_t column) const { return *at(row, column); }

  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

template <class Work>
auto with_matrix(const View& view, DType dtype, Work work) {
  switch (dtype) {
    case DType::I32: return work(Matrix<int32_t>(view));
    case DType::I64: return work(Matrix<int64_t>(view));
    case DType::F32: return work(Matrix<float>(view));
    case DType::F64: return work(Matrix<double>(view));
    default: throw InternalError("a sort of a narrow dtype");
  }
}

/// Sorts ranges of a matrix's rows one after another, and reuses its buffers between them.
template <class T>
class StretchSorter {
 public:
  StretchSorter(Matrix<T> matrix, DType dtype, bool descending, const Workers& workers)
      : matrix_(matrix), dtype_(dtype), descending_(descending), workers_(workers) {}

  void sort(int64_t row, int64_t begin, int64_t end, std::span<int64_t> positions) {
    const int64_t count = end - begin;
    if (positions.empty()) return;
    if (count <= sort_method::kMostCounted ||
        std::ssize(positions) * sort_method::kEntriesForEachWanted < count) {
      write_top_positions(matrix_.at(row, begin), matrix_.column_stride, count,
                          static_cast<int64_t>(dtype_), descending_ ? 1 : 0, positions.data(),
                          std::ssize(positions));
    } else if (std::ssize(positions) == count) {
      order_of(count, keys_from(row, begin), positions.data());
    } else {
      std::copy_n(order_of(count, keys_from(row, begin)), positions.size(), positions.begin());
    }
    if (begin == 0) return;
    for (int64_t& position : positions) position += begin;
  }

  int64_t select(int64_t row, int64_t rank) {
    if (matrix_.columns <= sort_method::kMostCounted) {
      std::array<int64_t, sort_method::kMostCounted> order{};
      sort(row, 0, matrix_.columns, std::span(order).first(rank + 1));
      return order[rank];
    }
    const auto key = keys_from(row, 0);
    const std::optional<int64_t> found = matrix_.columns >= 4 * sort_method::kSelectionSample
                                             ? select_by_sample(key, rank)
                                             : std::nullopt;
    return found ? *found : order_of(matrix_.columns, key)[rank];
  }

 private:
  auto keys_from(int64_t row, int64_t begin) const {
    return [values = matrix_.at(row, begin), stride = matrix_.column_stride,
            flip = descending_ ? ~uint64_t{0} : 0](int64_t at) {
      return key_of(values[at * stride]) ^ flip;
    };
  }

  /// The stable order of so many keys. Unless `order` is given, it lasts until the next call.
  template <class Key>
  const int64_t* order_of(int64_t count, Key key, int64_t* order = nullptr) {
    const int64_t words = order == nullptr ? 2 * count : count;
    if (words > capacity_) {
      memory_ = allocate_bytes(words * static_cast<int64_t>(sizeof(uint64_t)));
      capacity_ = words;
    }
    const std::span keys(reinterpret_cast<uint64_t*>(memory_.get()), count);
    if (order == nullptr) order = reinterpret_cast<int64_t*>(keys.data() + count);
    sorter_.write_order(collect_keys(keys, key, workers_), order, workers_);
    return order;
  }

  /// As in Floyd and Rivest's method, a sample gives two keys that most likely enclose the wanted
  /// one.
  template <class Key>
  std::optional<int64_t> select_by_sample(Key key, int64_t rank) {
    using namespace sort_method;
    const int64_t count = matrix_.columns;
    // The offsets vary, or data with a period would give a sample of one phase.
    const auto sampled = [&, gap = count / kSelectionSample](int64_t i) {
      return key(i * gap + i * i % gap);
    };
    const int64_t* order = order_of(kSelectionSample, sampled);
    const int64_t middle = rank * kSelectionSample / count;
    const uint64_t low = middle < kSelectionMargin ? 0 : sampled(order[middle - kSelectionMargin]);
    const uint64_t high = middle + kSelectionMargin < kSelectionSample
                              ? sampled(order[middle + kSelectionMargin])
                              : ~uint64_t{0};

    const Parts parts(count, task_size::kKeys, workers_);
    std::vector<std::vector<int64_t>> between(parts.parts);
    std::atomic<int64_t> below = 0;
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      std::vector<int64_t> own;
      int64_t lesser = 0;
      for (auto [at, local, least, range] = std::tuple(begin, key, low, high - low); at < end;
           ++at) {
        const uint64_t value = local(at);
        lesser += static_cast<int64_t>(value < least);
        if (value - least <= range) own.push_back(int64_t{at});
      }
      below += lesser;
      between[part] = std::move(own);
    });
    std::vector<int64_t> candidates;
    for (const auto& own : between) candidates.insert(candidates.end(), own.begin(), own.end());
    if (rank < below || rank - below >= std::ssize(candidates)) return std::nullopt;
    order = order_of(std::ssize(candidates), [&](int64_t i) { return key(candidates[i]); });
    return candidates[order[rank - below]];
  }

  Matrix<T> matrix_;
  DType dtype_;
  bool descending_;
  const Workers& workers_;
  KeySorter sorter_;
  Memory memory_;
  int64_t capacity_ = 0;
};

/// Calls `work(begin, end, workers)` on ranges of `count` sorts of about `length` entries. The
/// threads share either the sorts or, if those are too few, each one.
template <class Work>
void share_sorts(const Workers& workers, int64_t count, int64_t length, Work work) {
  if (count < workers.count) return work(0, count, workers);
  for_each_run(workers, count, task_size::kKeys / (length + 1) + 1,
               [&](int64_t begin, int64_t end) { work(begin, end, kSingleThread); });
}

// These binary searches make the same probes as PyTorch's, so that NaN ends up in the same place,
// but they do not branch on the comparison.
template <bool kRight, class T>
void search_run(Matrix<T> table, Matrix<T> sought, int64_t row, int64_t begin, int64_t end,
                int64_t* places) {
  constexpr int kLanes = sort_method::kSearchesAtOnce;
  const int steps = std::bit_width(static_cast<uint64_t>(table.columns));
  for (int64_t first = begin; first < end; first += kLanes) {
    const int lanes = static_cast<int>(std::min<int64_t>(kLanes, end - first));
    std::array<T, kLanes> values{};
    std::array<int64_t, kLanes> lows{};
    std::array<int64_t, kLanes> highs{};
    for (int lane = 0; lane < lanes; ++lane) values[lane] = sought(row, first + lane);
    highs.fill(table.columns);
    for (int step = 0; step < steps; ++step) {
      for (int lane = 0; lane < lanes; ++lane) {
        const int64_t low = lows[lane];
        const int64_t high = highs[lane];
        // A search that has ended still probes, within the table, but does not move.
        const int64_t middle = (low + high) >> 1;
        const T probe = table(row, middle - (middle == table.columns ? 1 : 0));
        const bool is_before = kRight ? !(probe > values[lane]) : !(probe >= values[lane]);
        const int64_t goes_on = -static_cast<int64_t>(is_before & (low < high));
        lows[lane] = low + ((middle + 1 - low) & goes_on);
        highs[lane] = middle + ((high - middle) & goes_on);
      }
    }
    std::copy_n(lows.begin(), lanes, places + first);
  }
}

/// Replaces each key by its rank among the distinct keys, and returns the first position of each
/// rank. All keys must lie in [least, least + range).
std::vector<int64_t> rank_by_table(std::span<uint64_t> keys, uint64_t least, int64_t range,
                                   const Workers& workers) {
  const int64_t count = std::ssize(keys);
  const Parts parts(count, std::max(range, task_size::kKeys), workers);
  const Memory memory = allocate_bytes(parts.parts * range * static_cast<int64_t>(sizeof(int64_t)));
  auto* const tables = reinterpret_cast<int64_t*>(memory.get());
  // Each part records the first position of each key in a table of its own, or `count` if the key
  // is absent. Going backwards lets the earliest position win without a comparison.
  parts.for_each([=](int64_t part, int64_t begin, int64_t end) {
    int64_t* const own = tables + part * range;
    std::fill_n(own, range, count);
    for (int64_t at = end - 1; at >= begin; --at) own[keys[at] - least] = at;
  });
  std::vector<int64_t> firsts(std::min(range, count + 1));
  int64_t found = 0;
  // Merge the tables, and reuse the first one to map each key to its rank.
  for (int64_t key = 0; key < range; ++key) {
    int64_t first = count;
    for (int64_t part = 0; part < parts.parts; ++part)
      first = std::min(first, tables[part * range + key]);
    firsts[found] = first;
    tables[key] = found;
    found += first < count ? 1 : 0;
  }
  firsts.resize(found);
  for_each_run(workers, count, task_size::kKeys, [=](int64_t begin, int64_t end) {
    for (uint64_t& key : keys.subspan(begin, end - begin)) key = tables[key - least];
  });
  return firsts;
}

/// Writes the rank of each of `count` keys among the distinct keys, and returns the first position
/// of each rank. Every key equal to `apart`, which is NaN's key, gets a rank of its own.
template <class Key>
std::vector<int64_t> rank_keys(int64_t count, Key key, std::optional<uint64_t> apart,
                               int64_t* ranks, const Workers& workers) {
  // The keys are kept in `ranks` for now, so that `key` is called only once for each.
  const Keys keys =
      collect_keys({reinterpret_cast<uint64_t*>(ranks), static_cast<size_t>(count)}, key, workers);
  if (keys.most - keys.least < sort_method::kTableForEachKey * count && keys.most != apart) {
    return rank_by_table(keys.all, keys.least, static_cast<int64_t>(keys.most - keys.least) + 1,
                         workers);
  }

  const Memory memory = allocate_bytes(count * static_cast<int64_t>(sizeof(int64_t)));
  const std::span order(reinterpret_cast<int64_t*>(memory.get()), count);
  KeySorter().write_order(keys, order.data(), workers);
  std::vector<int64_t> firsts(count + 1);
  int64_t found = 0;
  std::optional<uint64_t> before;
  for (const int64_t position : order) {
    const uint64_t value = keys.all[position];
    firsts[found] = position;
    found += static_cast<int64_t>(value != before || value == apart);
    ranks[position] = found - 1;
    before = value;
  }
  firsts.resize(found);
  return firsts;
}

template <class T>
std::vector<int64_t> rank_rows(Matrix<T> matrix, int64_t* ranks, const Workers& workers) {
  const int64_t rows = matrix.rows;
  const auto rank_column = [&](int64_t column, int64_t* into) {
    const auto nan = key_of(std::numeric_limits<T>::quiet_NaN());
    return rank_keys(
        rows, [=](int64_t row) { return key_of(matrix(row, column)); },
        std::is_integral_v<T> ? std::nullopt : std::optional(nan), into, workers);
  };
  if (matrix.columns == 0) return rank_keys(rows, [](int64_t) { return 0; }, {}, ranks, workers);
  std::vector<int64_t> firsts = rank_column(0, ranks);
  // Each further column breaks the remaining ties: the pair of the rank so far and the rank in that
  // column is ranked as one number. `checked_mul` throws if that number could overflow.
  std::vector<int64_t> next(matrix.columns > 1 ? rows : 0);
  for (int64_t column = 1; column < matrix.columns && std::ssize(firsts) < rows; ++column) {
    const int64_t count = std::ssize(rank_column(column, next.data()));
    checked_mul(count, std::ssize(firsts));
    firsts = rank_keys(
        rows, [&](int64_t row) { return ranks[row] * count + next[row]; }, {}, ranks, workers);
  }
  return firsts;
}

}  // namespace

void sort_rows(const View& rows, DType dtype, bool descending, std::span<int64_t> positions,
               const Workers& workers) {
  if (positions.empty()) return;
  with_matrix(rows, dtype, [&](auto matrix) {
    const int64_t wanted = std::ssize(positions) / matrix.rows;
    share_sorts(workers, matrix.rows, matrix.columns,
                [&](int64_t begin, int64_t end, const Workers& own) {
                  StretchSorter sorter(matrix, dtype, descending, own);
                  for (int64_t row = begin; row < end; ++row)
                    sorter.sort(row, 0, matrix.columns, positions.subspan(row * wanted, wanted));
                });
  });
}

void sort_parts(const View& rows, const View& bounds, DType dtype, bool descending,
                int64_t* positions, const Workers& workers) {
  const auto* offsets = reinterpret_cast<const int64_t*>(bounds.data) + Partition::kStart;
  const int64_t parts = bounds.shape[0] - Partition::kExtraBounds;
  with_matrix(rows, dtype, [&](auto matrix) {
    const int64_t length = matrix.columns / (parts + 1);
    share_sorts(workers, matrix.rows * parts, length,
                [&](int64_t begin, int64_t end, const Workers& own) {
                  StretchSorter sorter(matrix, dtype, descending, own);
                  for (int64_t task = begin; task < end; ++task) {
                    const int64_t row = task / parts;
                    const int64_t* const part = offsets + task % parts;
                    int64_t* const into = positions + row * matrix.columns;
                    sorter.sort(row, part[0], part[1], {into + part[0], into + part[1]});
                  }
                });
  });
}

void select_in_rows(const View& rows, const View& ranks, DType dtype, int64_t* positions,
                    const Workers& workers) {
  const Matrix<int64_t> wanted(ranks);
  with_matrix(rows, dtype, [&](auto matrix) {
    share_sorts(
        workers, matrix.rows, matrix.columns, [&](int64_t begin, int64_t end, const Workers& own) {
          StretchSorter sorter(matrix, dtype, false, own);
          for (int64_t row = begin; row < end; ++row)
            positions[row] =
                sorter.select(row, std::clamp<int64_t>(wanted(row, 0), 0, matrix.columns - 1));
        });
  });
}

void search_rows(const View& sorted, const View& values, DType dtype, bool right, int64_t* places,
                 const Workers& workers) {
  with_matrix(sorted, dtype, [&](auto table) {
    const decltype(table) sought(values);
    const auto search = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / sought.columns; row * sought.columns < end; ++row) {
        const int64_t start = row * sought.columns;
        const int64_t first = std::max<int64_t>(begin - start, 0);
        const int64_t last = std::min(end - start, sought.columns);
        right ? search_run<true>(table, sought, row, first, last, places + start)
              : search_run<false>(table, sought, row, first, last, places + start);
      }
    };
    for_each_run(workers, sought.rows * sought.columns, task_size::kSearches, search);
  });
}

std::vector<int64_t> rank_distinct(const View& rows, DType dtype, int64_t* ranks,
                                   const Workers& workers) {
  return with_matrix(rows, dtype, [&](auto matrix) { return rank_rows(matrix, ranks, workers); });
}

}  // namespace serried
