#include "runtime/algorithms/assign.h"

#include <ranges>
#include <utility>
#include <vector>

#include "cost/tasks.h"
#include "runtime/algorithms/parts.h"

namespace serried {
namespace {

/// A bit for each element of the result.
using Marks = std::vector<uint64_t>;
constexpr uint64_t kBits = 64;

template <class T>
auto reader(const View& view) {
  return
      [data = reinterpret_cast<const T*>(view.data),
       stride = view.shape.empty() ? 0 : view.strides[0]](int64_t at) { return data[at * stride]; };
}

/// Makes the writes from `begin` to `end`, in order, to the places for which `takes` holds.
template <class T, class Takes>
void write(const View& places, const View& values, const View& result, int64_t begin, int64_t end,
           Takes takes) {
  const auto given = reader<int64_t>(places);
  const auto value = reader<T>(values);
  const auto length = static_cast<uint64_t>(result.shape[0]);
  const auto place_of = [&](int64_t at) {
    const int64_t index = given(at);
    return static_cast<uint64_t>(index) + (index < 0 ? length : 0);
  };
  T* const elements = reinterpret_cast<T*>(result.data);
  for (int64_t at = begin; at < end; ++at) {
    if (at + task_size::kWritesAhead < end)
      __builtin_prefetch(elements + std::min(place_of(at + task_size::kWritesAhead), length), 1);
    // The places were checked, but another thread of the host may have changed them since.
    const uint64_t place = place_of(at);
    if (place < length && takes(place / kBits, uint64_t{1} << place % kBits))
      __atomic_store_n(elements + place, value(at), __ATOMIC_RELAXED);
  }
}

/// Leaves each mark only in the last part that has it, and only if an earlier part has it too.
/// Returns whether any is left.
bool keep_contested(std::vector<Marks>& marks) {
  Marks earlier(marks[0].size());
  uint64_t any = 0;
  for (Marks& own : marks) {
    for (size_t word = 0; word < own.size(); ++word) {
      const uint64_t before = std::exchange(earlier[word], earlier[word] | own[word]);
      any |= own[word] &= before;
    }
  }
  if (any == 0) return false;
  Marks later(earlier.size());
  for (Marks& own : std::views::reverse(marks)) {
    for (size_t word = 0; word < own.size(); ++word)
      own[word] &= ~std::exchange(later[word], later[word] | own[word]);
  }
  return true;
}

// Each thread makes a part of the writes, as if no two parts had a place in common, and marks its
// places. Where they do, the last such part writes again, so the result does not depend on timing.
template <class T>
void assign_as(const View& places, const View& values, const View& base, const View& result,
               const Workers& workers) {
  const int64_t length = result.shape[0];
  Parts(length, task_size::kKeys, workers).for_each([&](int64_t, int64_t begin, int64_t end) {
    [=, old = reader<T>(base), elements = reinterpret_cast<T*>(result.data)] {
      for (int64_t at = begin; at < end; ++at) elements[at] = old(at);
    }();
  });
  const int64_t count = places.shape[0];
  const Parts parts(count, std::max(task_size::kKeys, count / task_size::kMostWriters), workers);
  std::vector<Marks> marks(parts.parts);
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    marks[part].resize(length / kBits + 1);
    write<T>(places, values, result, begin, end,
             [own = marks[part].data()](uint64_t word, uint64_t bit) { return own[word] |= bit; });
  });
  if (!keep_contested(marks)) return;
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    if (part == 0) return;
    write<T>(places, values, result, begin, end,
             [own = marks[part].data()](uint64_t word, uint64_t bit) { return own[word] & bit; });
  });
}

}  // namespace

void assign(const View& places, const View& values, const View& base, int bytes, const View& result,
            const Workers& workers) {
  switch (bytes) {
    case 1: return assign_as<uint8_t>(places, values, base, result, workers);
    case 2: return assign_as<uint16_t>(places, values, base, result, workers);
    case 4: return assign_as<uint32_t>(places, values, base, result, workers);
    default: return assign_as<uint64_t>(places, values, base, result, workers);
  }
}

}  // namespace serried
