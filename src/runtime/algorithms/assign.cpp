#include "runtime/algorithms/assign.h"

#include <bit>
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

/// The elements of a vector, or one number at every index.
template <class T>
class Reader {
 public:
  explicit Reader(const View& view)
      : data_(reinterpret_cast<const T*>(view.data)),
        stride_(view.shape.empty() ? 0 : view.strides[0]) {}

  T operator()(int64_t at) const { return data_[at * stride_]; }
  /// Fetches an element that is read just once, and so should displace little from the caches.
  void prefetch(int64_t at) const { __builtin_prefetch(data_ + at * stride_, 0, 0); }

  void copy(int64_t begin, int64_t end, T* into) const {
    if (stride_ == 0) return std::fill(into + begin, into + end, *data_);
    for (int64_t at = begin; at < end; ++at) into[at] = (*this)(at);
  }

 private:
  const T* data_;
  int64_t stride_;
};

/// The element may lie anywhere, since a prefetch never faults.
template <class T>
void prefetch_for_writing(T* elements, uint64_t at) {
  __builtin_prefetch(std::bit_cast<void*>(std::bit_cast<uintptr_t>(elements) + at * sizeof(T)), 1);
}

/// Makes the writes from `begin` to `end`, in order. `takes` gets a place's word of `marks` and its
/// bit in that, and says whether to write there.
template <class T, class Takes>
void write(const View& places, const View& values, const View& result, int64_t begin, int64_t end,
           Marks& marks, Takes takes) {
  const Reader<int64_t> given(places);
  const Reader<T> value(values);
  const auto length = static_cast<uint64_t>(result.shape[0]);
  T* const elements = reinterpret_cast<T*>(result.data);
  uint64_t* const words = marks.data();
  const auto write_one = [=](int64_t at) {
    auto place = static_cast<uint64_t>(given(at));
    // The places were checked, but another thread of the host may have changed them since.
    if (place >= length) [[unlikely]] {
      place += length;
      if (place >= length) return;
    }
    if (takes(words[place / kBits], uint64_t{1} << place % kBits))
      __atomic_store_n(elements + place, value(at), __ATOMIC_RELAXED);
  };
  // The scattered writes keep the processor's own prefetcher from following the two streams.
  int64_t at = begin;
  for (; at < end - task_size::kReadsAhead; ++at) {
    given.prefetch(at + task_size::kReadsAhead);
    value.prefetch(at + task_size::kReadsAhead);
    const auto later = static_cast<uint64_t>(given(at + task_size::kWritesAhead));
    prefetch_for_writing(elements, later);
    prefetch_for_writing(words, later / kBits);
    write_one(at);
  }
  for (; at < end; ++at) write_one(at);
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
    Reader<T>(base).copy(begin, end, reinterpret_cast<T*>(result.data));
  });
  const int64_t count = places.shape[0];
  const Parts parts(count, std::max(task_size::kKeys, count / task_size::kMostWriters), workers);
  std::vector<Marks> marks(parts.parts);
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    marks[part].resize(length / kBits + 1);
    write<T>(places, values, result, begin, end, marks[part], [](uint64_t& word, uint64_t bit) {
      word |= bit;
      return true;
    });
  });
  if (!keep_contested(marks)) return;
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    if (part == 0) return;
    write<T>(places, values, result, begin, end, marks[part],
             [](uint64_t word, uint64_t bit) { return (word & bit) != 0; });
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
