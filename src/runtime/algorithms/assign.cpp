#include "runtime/algorithms/assign.h"

#include <bit>

#include "core/error.h"
#include "runtime/algorithms/counting_sort.h"
#include "runtime/memory.h"

namespace serried {
namespace {

template <class T>
struct [[gnu::packed]] Write {
  uint32_t place;  // within its bucket
  T value;
};

// The writes are first dealt into buckets by their place, in order. Threads then share the buckets,
// each of which fits in a cache, and the last write to a place still wins.
template <class T>
void assign_as(const View& places, const View& values, const View& base, const View& result,
               const Workers& workers) {
  const int64_t count = places.shape[0];
  const int64_t length = result.shape[0];
  const int64_t least = std::max(length / sort_method::kMostBuckets,
                                 kBaseline.second_cache_bytes / 2 / int64_t{sizeof(T)});
  const int shift = std::bit_width(static_cast<uint64_t>(least - 1));
  const int64_t width = int64_t{1} << shift;
  invariant(shift <= 32, "a bucket is too long");

  // A permutation fills all buckets alike, so without gaps they would share one set of the cache.
  constexpr int64_t kGap = kCacheLine / 2 + 8;
  std::vector<int64_t> ends((length + width - 1) / width);
  const Memory memory =
      allocate_bytes((count + kGap * std::ssize(ends)) * int64_t{sizeof(Write<T>)});
  auto* const writes = reinterpret_cast<Write<T>*>(memory.get());
  const auto reader = []<class Element>(const View& view, Element /*like*/) {
    return [data = reinterpret_cast<const Element*>(view.data),
            stride = view.shape.empty() ? 0 : view.strides[0]](int64_t at) {
      return data[at * stride];
    };
  };
  counting_sort(
      count, reader(places, int64_t{}), [=](int64_t place) { return place >> shift; },
      [=, value = reader(values, T{})](int64_t place, int64_t at) {
        return Write<T>{static_cast<uint32_t>(place & (width - 1)), value(at)};
      },
      writes, 0, ends, workers, kGap);

  for_each_run(workers, length, width, [&](int64_t begin, int64_t end) {
    T* const own = reinterpret_cast<T*>(result.data) + begin;
    const auto old = reader(base, T{});
    for (int64_t at = begin; at < end; ++at) own[at - begin] = old(at);
    const int64_t bucket = begin >> shift;
    for (const Write<T>& write :
         std::span(writes + (bucket == 0 ? 0 : ends[bucket - 1] + kGap), writes + ends[bucket]))
      own[write.place] = write.value;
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
