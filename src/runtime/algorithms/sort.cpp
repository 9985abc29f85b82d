#include "runtime/algorithms/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/polynomial.h"
#include "cost/tasks.h"
#include "loops/program.h"
#include "runtime/algorithms/keys.h"
#include "runtime/algorithms/parts.h"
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

  T operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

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

struct Entry {
  uint64_t key;
  int64_t position;

  bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

/// A stable sort by key, for entries that arrive in the order of their positions. Long lists take
/// an LSD radix sort, which skips the leading and trailing bits in which all keys agree.
void sort_entries(std::vector<Entry>& entries, std::vector<Entry>& spare) {
  if (entries.size() < sort_method::kLeastForRadix)
    return std::sort(entries.begin(), entries.end());
  uint64_t differing = 0;
  for (const Entry& entry : entries) differing |= entry.key ^ entries[0].key;
  spare.resize(entries.size());
  for (int shift = std::countr_zero(differing); shift < 64 && differing >> shift != 0;
       shift += sort_method::kDigitBits) {
    const auto digit = [shift](const Entry& entry) {
      return entry.key >> shift & ((1 << sort_method::kDigitBits) - 1);
    };
    std::array<size_t, 1 << sort_method::kDigitBits> next{};
    for (const Entry& entry : entries) ++next[digit(entry)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    for (const Entry& entry : entries) spare[next[digit(entry)]++] = entry;
    entries.swap(spare);
  }
}

/// Sorts ranges of a matrix's rows one after another, and reuses its buffers between them.
template <class T>
class StretchSorter {
 public:
  StretchSorter(Matrix<T> matrix, bool descending) : matrix_(matrix), descending_(descending) {}

  void sort(int64_t row, int64_t begin, int64_t end, std::span<int64_t> positions) {
    entries_.resize(end - begin);
    for (int64_t column = begin; column < end; ++column) {
      const uint64_t key = key_of(matrix_(row, column));
      entries_[column - begin] = {descending_ ? ~key : key, column};
    }
    if (positions.size() * sort_method::kEntriesForEachWanted < entries_.size()) {
      std::partial_sort(entries_.begin(), entries_.begin() + std::ssize(positions), entries_.end());
    } else {
      sort_entries(entries_, spare_);
    }
    for (size_t i = 0; i < positions.size(); ++i) positions[i] = entries_[i].position;
  }

 private:
  Matrix<T> matrix_;
  bool descending_;
  std::vector<Entry> entries_;
  std::vector<Entry> spare_;
};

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
  std::mutex mutex;
  uint64_t least = std::numeric_limits<uint64_t>::max();
  uint64_t most = 0;
  // The keys are kept in `ranks` for now, so that `key` is called only once for each.
  auto* const keys = reinterpret_cast<uint64_t*>(ranks);
  for_each_run(workers, count, task_size::kKeys, [&](int64_t begin, int64_t end) {
    uint64_t low = std::numeric_limits<uint64_t>::max();
    uint64_t high = 0;
    // A local copy cannot alias the stores below, so its captures stay in registers.
    const Key own = key;
    for (int64_t at = begin; at < end; ++at) {
      const uint64_t value = keys[at] = own(at);
      low = std::min(low, value);
      high = std::max(high, value);
    }
    const std::scoped_lock lock(mutex);
    least = std::min(least, low);
    most = std::max(most, high);
  });

  if (most - least < sort_method::kTableForEachKey * count && most != apart) {
    return rank_by_table(std::span(keys, count), least, static_cast<int64_t>(most - least) + 1,
                         workers);
  }

  std::vector<int64_t> firsts;
  std::vector<Entry> entries(count);
  std::vector<Entry> spare;
  for (int64_t at = 0; at < count; ++at) entries[at] = {keys[at], at};
  sort_entries(entries, spare);
  for (int64_t at = 0; at < count; ++at) {
    const auto [value, position] = entries[at];
    if (at == 0 || value != entries[at - 1].key || value == apart) firsts.push_back(position);
    ranks[position] = std::ssize(firsts) - 1;
  }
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
    for_each_run(workers, matrix.rows, task_size::kKeys / matrix.columns + 1,
                 [&](int64_t begin, int64_t end) {
                   StretchSorter sorter(matrix, descending);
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
    const int64_t run = task_size::kKeys / (matrix.columns / (parts + 1) + 1) + 1;
    for_each_run(workers, matrix.rows * parts, run, [&](int64_t begin, int64_t end) {
      StretchSorter sorter(matrix, descending);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / parts;
        const int64_t* const part = offsets + task % parts;
        int64_t* const into = positions + row * matrix.columns;
        sorter.sort(row, part[0], part[1], {into + part[0], into + part[1]});
      }
    });
  });
}

void search_rows(const View& sorted, const View& values, DType dtype, bool right, int64_t* places,
                 const Workers& workers) {
  with_matrix(sorted, dtype, [&](auto table) {
    const decltype(table) sought(values);
    for_each_run(workers, sought.rows * sought.columns, task_size::kSearches,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t at = begin; at < end; ++at) {
                     const int64_t row = sought.rows == 1 ? 0 : at / sought.columns;
                     const auto value = sought(row, at - row * sought.columns);
                     int64_t low = 0;
                     // This binary search makes the same probes as PyTorch's, so that NaN ends up
                     // in the same place, but it does not branch on the comparison.
                     for (int64_t left = table.columns; left > 0;) {
                       const auto probe = table(row, low + left / 2);
                       const int64_t goes_on = right ? !(probe > value) : !(probe >= value);
                       low += (left / 2 + 1) & -goes_on;
                       left = (left - goes_on) / 2;
                     }
                     places[at] = low;
                   }
                 });
  });
}

std::vector<int64_t> rank_distinct(const View& rows, DType dtype, int64_t* ranks,
                                   const Workers& workers) {
  return with_matrix(rows, dtype, [&](auto matrix) { return rank_rows(matrix, ranks, workers); });
}

}  // namespace serried
