#include "backends/gpu/algorithms.h"

#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "core/algorithm.h"
#include "core/error.h"
#include "cost/teams.h"

namespace serried::gpu {
namespace {

struct Buffer {
  const char* name;
  DType dtype;
  RemoteAddress address;
  bool is_written = false;
};
using Numbers = std::vector<std::pair<const char*, int64_t>>;

/// Launches a kernel with at least `jobs` threads.
void launch(Launcher& launcher, int64_t jobs, const std::vector<Buffer>& buffers, Numbers numbers,
            const std::function<void(Source&)>& print_body) {
  numbers.emplace_back("jobs", jobs);
  Source source(launcher.threads());
  for (const Buffer& buffer : buffers) source.buffer(buffer.name, buffer.dtype, buffer.is_written);
  for (const auto& [name, value] : numbers) source.number(name);
  print_body(source);
  launcher.launch(launcher.compile(source), jobs, map_each(buffers, &Buffer::address),
                  map_each(numbers, &Numbers::value_type::second));
}

/// Runs `body` once for each `job` in [0, jobs).
void run(Launcher& launcher, int64_t jobs, const std::vector<Buffer>& buffers, Numbers numbers,
         std::string_view body) {
  launch(launcher, jobs, buffers, std::move(numbers), [&](Source& source) {
    source.one_thread_for_each_job();
    source.line("{}", body);
  });
}

constexpr int64_t kGreatestKey = std::numeric_limits<int64_t>::max();

/// Source text for an i64 that has the same order as `x`. -0 equals 0, and NaN is the greatest.
std::string key_of(DType dtype) {
  if (!is_float(dtype)) return "x";
  return fmt::format("x != x ? {0} : x < 0 ? -(i64)bits_of_{1}(-x) : (i64)bits_of_{1}(fabs(x))",
                     kGreatestKey, name_of(dtype));
}

// Both steps of the merge sort move each entry by its rank: its place in its own run, plus the
// number of entries of the other runs that precede it. Ties precede it only from an earlier run,
// which keeps the sort stable.

// Sorts runs in shared memory, which holds `batch` entries. Each row is padded to whole runs of
// 2^run_bits, with keys that stay last. A thread keeps its entries in registers: their `key`, their
// original `place` in the row, their current `slot` in the batch, and `home`, where slot 0 lies in
// the result. The run to merge with starts at `(slot ^ run) & -run`.
constexpr std::string_view kSortBatch = R"(SHARED i64 sorted[{batch}];
  const i64 runs = ((length - 1) >> run_bits) + 1;
  i64 key[{each}], place[{each}], home[{each}];
  int slot[{each}], rank[{each}];
  for (int k = 0; k < {each}; ++k) {{
    slot[k] = k * {threads} + (int)THREAD;
    const i64 padded = (i64)GROUP * {batch} + slot[k];
    const i64 row = (padded >> run_bits) / runs, at = padded - (row * runs << run_bits);
    key[k] = {greatest}, place[k] = -1, home[k] = row * length + at - slot[k];
    if (row >= rows || at >= length) continue;
    place[k] = is_first ? at : places[row * length + at];
    const {type} x = values[start + row * row_stride + place[k] * stride];
    key[k] = flip ^ ({key});
  }}
  for (int run = 1; run < 1 << run_bits; run *= 2) {{
    for (int k = 0; k < {each}; ++k) sorted[slot[k]] = key[k], rank[k] = 0;
    BARRIER();
    // A run of 8 has 9 ranks, and so takes steps of 4, 2, 1 and 1.
    for (int left = run; left > 0; left /= 2) {{
      const int step = (left + 1) / 2;
      for (int k = 0; k < {each}; ++k) {{
        const i64 other = sorted[((slot[k] ^ run) & -run) + rank[k] + step - 1];
        if (other < key[k] || (other == key[k] && (slot[k] & run) != 0)) rank[k] += step;
      }}
    }}
    for (int k = 0; k < {each}; ++k) slot[k] = (slot[k] & ~run) + rank[k];
    BARRIER();
  }}
  for (int k = 0; k < {each}; ++k) {{
    if (place[k] < 0) continue;
    new_keys[home[k] + slot[k]] = key[k];
    new_places[home[k] + slot[k]] = place[k];
  }})";

// Merges sorted runs of `run` entries into runs of `merged`. Adjacent threads search for adjacent
// keys, and so mostly read the same memory.
static_assert(std::has_single_bit(unsigned{kMergedAtOnce}), "masks find the starts of runs");
constexpr std::string_view kMerge = R"(const i64 at = job % length, row = job - at, key = keys[job];
  const i64 first = at & -merged, own = at & -run;
  i64 to = row + first + at - own;
  for (i64 other = first; other < least(first + merged, length); other += run) {
    i64 low = other, high = least(other + run, length);
    // Keys that were in order already need no search.
    if (other < own && keys[row + high - 1] <= key) low = high;
    if (other == own || (other > own && keys[row + other] >= key)) high = low;
    while (low < high) {
      const i64 probe = (low + high) >> 1, found = keys[row + probe];
      if (found < key || (found == key && other < own)) low = probe + 1; else high = probe;
    }
    to += low - other;
  }
  new_keys[to] = key;
  new_places[to] = places[job];)";

/// A stable merge sort of the indices within each row. Each `sort_by` starts from the order that
/// the previous one left, so sorting by the least significant key first gives lexicographic order.
class Sorter {
 public:
  Sorter(Launcher& launcher, int64_t rows, int64_t length)
      : launcher_(launcher), rows_(rows), length_(length) {
    for (auto* pair : {&keys_, &places_}) {
      for (Device::Allocation& memory : *pair) memory = launcher.device.allocate(rows * length * 8);
    }
  }

  struct Keys {
    const View& view;
    DType dtype;
    int64_t start;
    int64_t row_stride;
    int64_t stride;
    bool descending = false;
  };

  void sort_by(const Keys& given) {
    for (int64_t sorted = sort_batches(given); sorted < length_; sorted *= kMergedAtOnce) {
      run(launcher_, rows_ * length_, with_next_buffers({"keys", DType::I64, {keys_[0].get()}}),
          {{"length", length_}, {"run", sorted}, {"merged", sorted * kMergedAtOnce}}, kMerge);
      swap_buffers();
    }
  }

  void write_first(int64_t wanted, const View& result) {
    run(launcher_, rows_ * wanted,
        {{"places", DType::I64, {places_[0].get()}}, {"result", DType::I64, result.remote, true}},
        {{"length", length_}, {"wanted", wanted}},
        "result[job] = places[job / wanted * length + job % wanted];");
  }

 private:
  /// Returns the length of the sorted runs.
  int64_t sort_batches(const Keys& given) {
    const int each = kSortedByAThread;
    const int64_t batch = int64_t{launcher_.threads()} * each;
    const int64_t run = std::min<int64_t>(batch, std::bit_ceil<uint64_t>(length_));
    const int64_t padded = rows_ * ((length_ + run - 1) / run) * run;
    const std::string body =
        fmt::format(kSortBatch, fmt::arg("batch", batch), fmt::arg("each", each),
                    fmt::arg("threads", launcher_.threads()), fmt::arg("greatest", kGreatestKey),
                    fmt::arg("type", name_of(given.dtype)), fmt::arg("key", key_of(given.dtype)));
    launch(launcher_, (padded + each - 1) / each,
           with_next_buffers({"values", given.dtype, given.view.remote}),
           {{"rows", rows_},
            {"length", length_},
            {"run_bits", std::countr_zero<uint64_t>(run)},
            {"start", given.start},
            {"row_stride", given.row_stride},
            {"stride", given.stride},
            {"flip", given.descending ? -1 : 0},
            {"is_first", std::exchange(is_first_, false)}},
           [&](Source& source) { source.line("{}", body); });
    swap_buffers();
    return run;
  }

  std::vector<Buffer> with_next_buffers(const Buffer& keys) const {
    return {keys,
            {"places", DType::I64, {places_[0].get()}},
            {"new_keys", DType::I64, {keys_[1].get()}, true},
            {"new_places", DType::I64, {places_[1].get()}, true}};
  }

  void swap_buffers() {
    std::swap(keys_[0], keys_[1]);
    std::swap(places_[0], places_[1]);
  }

  Launcher& launcher_;
  int64_t rows_;
  int64_t length_;
  bool is_first_ = true;
  std::array<Device::Allocation, 2> keys_;
  std::array<Device::Allocation, 2> places_;
};

// The binary search makes the same probes as the CPU's, so that NaN ends up in the same place.
void search(Launcher& launcher, const View& table, const View& values, DType dtype, bool right,
            const View& result) {
  run(launcher, values.shape[0] * values.shape[1],
      {{"table", dtype, table.remote},
       {"values", dtype, values.remote},
       {"result", DType::I64, result.remote, true}},
      {{"length", table.shape[1]},
       {"table_row", table.strides[0]},
       {"table_step", table.strides[1]},
       {"count", values.shape[1]},
       {"value_row", values.strides[0]},
       {"value_step", values.strides[1]}},
      fmt::format(R"(const i64 row = job / count;
  const {} x = values[row * value_row + job % count * value_step];
  i64 low = 0;
  for (i64 high = length; low < high;) {{
    const i64 probe = (low + high) / 2;
    if (table[row * table_row + probe * table_step] {} x) high = probe; else low = probe + 1;
  }}
  result[job] = low;)",
                  name_of(dtype), right ? ">" : ">="));
}

}  // namespace

void run_algorithm(Launcher& launcher, const Program& program, const AlgorithmCall& call,
                   std::span<const View> views) {
  const View& matrix = views[call.operands[0]];
  const View& result = views[call.results[0].value()];
  const DType dtype = program.buffers[call.operands[0]].dtype;
  switch (call.algorithm) {
    case Algorithm::SearchLeft:
    case Algorithm::SearchRight:
      return search(launcher, matrix, views[call.operands[1]], dtype,
                    call.algorithm == Algorithm::SearchRight, result);
    case Algorithm::SortAscending:
    case Algorithm::SortDescending: {
      Sorter sorter(launcher, matrix.shape[0], matrix.shape[1]);
      sorter.sort_by({matrix, dtype, 0, matrix.strides[0], matrix.strides[1],
                      call.algorithm == Algorithm::SortDescending});
      return sorter.write_first(result.shape[1], result);
    }
    case Algorithm::OrderRows: {
      if (matrix.shape[1] == 0) {
        return run(launcher, matrix.shape[0], {{"result", DType::I64, result.remote, true}}, {},
                   "result[job] = job;");
      }
      Sorter sorter(launcher, 1, matrix.shape[0]);
      for (int64_t column = matrix.shape[1] - 1; column >= 0; --column)
        sorter.sort_by({matrix, dtype, column * matrix.strides[1], 0, matrix.strides[0]});
      return sorter.write_first(matrix.shape[0], result);
    }
    default: throw InternalError("an algorithm was not composed of sorts and searches");
  }
}

}  // namespace serried::gpu
