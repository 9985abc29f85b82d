#include "backends/gpu/algorithms.h"

#include <array>
#include <limits>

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

/// Launches a kernel that runs `body` once for each `job` in [0, jobs). `function` caches the
/// kernel, which is compiled only if `function` is still empty.
void run(Launcher& launcher, int64_t jobs, const std::vector<Buffer>& buffers, Numbers numbers,
         std::string_view body, std::optional<Launcher::Function>& function) {
  numbers.emplace_back("jobs", jobs);
  if (!function) {
    Source source(launcher.threads());
    for (const Buffer& buffer : buffers)
      source.buffer(buffer.name, buffer.dtype, buffer.is_written);
    for (const auto& [name, value] : numbers) source.number(name);
    source.one_thread_for_each_job();
    source.line("{}", body);
    function = launcher.compile(source);
  }
  launcher.launch(*function, jobs, map_each(buffers, &Buffer::address),
                  map_each(numbers, &Numbers::value_type::second));
}

void run(Launcher& launcher, int64_t jobs, const std::vector<Buffer>& buffers, Numbers numbers,
         std::string_view body) {
  std::optional<Launcher::Function> function;
  run(launcher, jobs, buffers, std::move(numbers), body, function);
}

/// Source text for an i64 that has the same order as `x`. -0 equals 0, and NaN is the greatest.
std::string key_of(DType dtype) {
  if (!is_float(dtype)) return "x";
  return fmt::format("x != x ? {0} : x < 0 ? -(i64)bits_of_{1}(-x) : (i64)bits_of_{1}(fabs(x))",
                     std::numeric_limits<int64_t>::max(), name_of(dtype));
}

// One pass of the merge sort, which merges pairs of sorted runs of `run_length`. Each thread writes
// `each` consecutive outputs, and finds by binary search where its inputs start in the two runs
// (the "merge path" method). Ties take the left run, which keeps the sort stable.
constexpr std::string_view kMerge = R"(const i64 shares = (length + each - 1) / each;
  const i64 row = job / shares * length, first = row + job % shares * each;
  const i64 start = first - (first - row) % (2 * run_length), taken = first - start;
  const i64 middle = least(start + run_length, row + length);
  const i64 end = least(middle + run_length, row + length);
  i64 left = start + greatest(0, taken - (end - middle));
  for (i64 high = least(first, middle); left < high;) {
    const i64 probe = (left + high) / 2;
    if (keys[probe] <= keys[middle + first - probe - 1]) left = probe + 1; else high = probe;
  }
  i64 right = middle + first - left;
  for (i64 to = first; to < least(first + each, end); ++to) {
    const i64 from = right == end || (left < middle && keys[left] <= keys[right]) ? left++ : right++;
    new_keys[to] = keys[from];
    new_places[to] = places[from];
  })";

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
    run(launcher_, rows_ * length_,
        {{"values", given.dtype, given.view.remote},
         {"keys", DType::I64, {keys_[0].get()}, true},
         {"places", DType::I64, {places_[0].get()}, true}},
        {{"length", length_},
         {"start", given.start},
         {"row_stride", given.row_stride},
         {"stride", given.stride},
         {"flip", given.descending ? -1 : 0},
         {"is_first", is_first_}},
        fmt::format(R"(if (is_first) places[job] = job % length;
  const {} x = values[start + job / length * row_stride + places[job] * stride];
  keys[job] = flip ^ ({});)",
                    name_of(given.dtype), key_of(given.dtype)));
    is_first_ = false;
    for (int64_t run_length = 1; run_length < length_; run_length *= 2) {
      const int64_t each = std::min(kMergedByAThread, 2 * run_length);
      run(launcher_, rows_ * ((length_ + each - 1) / each),
          {{"keys", DType::I64, {keys_[0].get()}},
           {"places", DType::I64, {places_[0].get()}},
           {"new_keys", DType::I64, {keys_[1].get()}, true},
           {"new_places", DType::I64, {places_[1].get()}, true}},
          {{"length", length_}, {"run_length", run_length}, {"each", each}}, kMerge, merge_);
      std::swap(keys_[0], keys_[1]);
      std::swap(places_[0], places_[1]);
    }
  }

  void write_first(int64_t wanted, const View& result) {
    run(launcher_, rows_ * wanted,
        {{"places", DType::I64, {places_[0].get()}}, {"result", DType::I64, result.remote, true}},
        {{"length", length_}, {"wanted", wanted}},
        "result[job] = places[job / wanted * length + job % wanted];");
  }

 private:
  Launcher& launcher_;
  int64_t rows_;
  int64_t length_;
  bool is_first_ = true;
  std::optional<Launcher::Function> merge_;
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
