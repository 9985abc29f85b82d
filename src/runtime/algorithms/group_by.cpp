#include "runtime/algorithms/group_by.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "loops/program.h"
#include "runtime/memory.h"

namespace serried {
namespace {

constexpr int64_t kKeysPerPart = 16384;

template <class Key>
class Sorter {
 public:
  Sorter(const View& keys, std::span<int64_t> bounds, int64_t* order, const Workers& workers)
      : keys_(reinterpret_cast<const Key*>(keys.data)),
        stride_(keys.strides[0]),
        elements_(keys.shape[0]),
        rows_(std::ssize(bounds) - Partition::kExtraBounds),
        ends_(bounds.data() + Partition::kEnd),
        order_(order),
        workers_(workers),
        // Each part has a counter for each row, which must not outweigh its keys by much.
        parts_(std::clamp<int64_t>(elements_ / std::max(kKeysPerPart, rows_), 1, workers.count)) {
    bounds[0] = bounds[1] = 0;
    bounds.back() = elements_;
  }

  void sort() {
    if (is_sorted()) return take_as_sorted();
    elements_ <= std::numeric_limits<int32_t>::max() ? count_and_place<int32_t>()
                                                     : count_and_place<int64_t>();
  }

 private:
  // Copies what the loops read, which the compiler could not otherwise keep in registers.
  auto key_reader() const {
    return [keys = keys_, stride = stride_, rows = rows_](int64_t element) -> int64_t {
      const int64_t key = keys[element * stride];
      return key < 0 ? key + rows : key;
    };
  }

  template <class Work>
  void for_each_part(Work work) const {
    for_each_task(workers_, parts_, [&](int64_t part) {
      const int64_t each = elements_ / parts_;
      work(part, part * each, part + 1 == parts_ ? elements_ : (part + 1) * each);
    });
  }

  bool is_sorted() const {
    std::vector<char> sorted(parts_);
    for_each_part([&, key = key_reader()](int64_t part, int64_t begin, int64_t end) {
      int64_t element = std::max<int64_t>(begin, 1);
      while (element < end && key(element - 1) <= key(element)) ++element;
      sorted[part] = element >= end ? 1 : 0;
    });
    return std::ranges::count(sorted, 0) == 0;
  }

  void take_as_sorted() const {
    std::fill_n(ends_, rows_, 0);
    for_each_part([this](int64_t /*part*/, int64_t begin, int64_t end) {
      if (order_ != nullptr) std::iota(order_ + begin, order_ + end, begin);
      // A row that goes on into the next part is that part's to finish.
      const auto key = key_reader();
      const int64_t unfinished = end < elements_ ? key(end) : rows_;
      int64_t* const ends = ends_;
      for (int64_t element = begin; element < end && key(element) != unfinished; ++element) {
        ends[key(element)] = element + 1;
      }
    });
    std::inclusive_scan(ends_, ends_ + rows_, ends_,
                        [](int64_t a, int64_t b) { return std::max(a, b); });
  }

  template <class Count>
  void count_and_place() const {
    const Memory memory = allocate_bytes(parts_ * rows_ * static_cast<int64_t>(sizeof(Count)));
    auto* const counters = reinterpret_cast<Count*>(memory.get());
    for_each_part([&](int64_t part, int64_t begin, int64_t end) {
      const auto key = key_reader();
      Count* const counts = counters + part * rows_;
      std::fill_n(counts, rows_, 0);
      for (int64_t element = begin; element < end; ++element) ++counts[key(element)];
    });
    Count position = 0;
    for (int64_t row = 0, rows = rows_, parts = parts_; row < rows; ++row) {
      for (int64_t part = 0; part < parts; ++part) {
        const Count count = std::exchange(counters[part * rows + row], position);
        position += count;
      }
      ends_[row] = position;
    }
    if (order_ == nullptr) return;
    for_each_part([&](int64_t part, int64_t begin, int64_t end) {
      const auto key = key_reader();
      Count* const next = counters + part * rows_;
      int64_t* const order = order_;
      for (int64_t element = begin; element < end; ++element) order[next[key(element)]++] = element;
    });
  }

  const Key* keys_;
  int64_t stride_;
  int64_t elements_;
  int64_t rows_;
  int64_t* ends_;
  int64_t* order_;
  const Workers& workers_;
  int64_t parts_;
};

}  // namespace

void group_by(const View& keys, DType dtype, std::span<int64_t> bounds, int64_t* order,
              const Workers& workers) {
  dtype == DType::I32 ? Sorter<int32_t>(keys, bounds, order, workers).sort()
                      : Sorter<int64_t>(keys, bounds, order, workers).sort();
}

}  // namespace serried
