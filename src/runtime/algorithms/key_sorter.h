#pragma once

#include <limits>
#include <memory>
#include <mutex>
#include <span>

#include "cost/tasks.h"
#include "runtime/algorithms/parts.h"

namespace hwy {
class Sorter;
}  // namespace hwy

namespace serried {

/// Unsigned integers to sort by, with their range.
struct Keys {
  std::span<uint64_t> all;
  uint64_t least = std::numeric_limits<uint64_t>::max();
  uint64_t most = 0;
};

/// Fills `memory` with `key` of each position.
template <class Key>
Keys collect_keys(std::span<uint64_t> memory, Key key, const Workers& workers) {
  Keys keys{memory};
  std::mutex mutex;
  Parts(std::ssize(memory), task_size::kKeys, workers)
      .for_each([&](int64_t, int64_t begin, int64_t end) {
        // Local copies cannot alias the stores below, and so stay in registers.
        const Key own = key;
        Keys part{memory};
        for (int64_t at = begin; at < end; ++at) {
          const uint64_t value = part.all[at] = own(at);
          part.least = std::min(part.least, value);
          part.most = std::max(part.most, value);
        }
        const std::scoped_lock lock(mutex);
        keys.least = std::min(keys.least, part.least);
        keys.most = std::max(keys.most, part.most);
      });
  return keys;
}

/// Finds the stable order of keys, with Highway's vectorised quicksort. One thread may use a sorter
/// for many lists.
class KeySorter {
 public:
  KeySorter();
  KeySorter(const KeySorter&) = delete;
  KeySorter(KeySorter&&) = delete;
  KeySorter& operator=(const KeySorter&) = delete;
  KeySorter& operator=(KeySorter&&) = delete;
  ~KeySorter();

  /// Writes the position of each key, from the least to the greatest.
  void write_order(const Keys& keys, int64_t* order, const Workers& workers) const;

 private:
  std::unique_ptr<hwy::Sorter> quicksort_;
};

}  // namespace serried
