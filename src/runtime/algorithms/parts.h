#pragma once

#include <algorithm>

#include "runtime/workers.h"

namespace serried {

/// Cuts [0, count) into at most one range for each thread. Unless there is only one range, each has
/// at least `least_each` numbers.
struct Parts {
  Parts(int64_t count, int64_t least_each, const Workers& workers)
      : count(count),
        parts(std::clamp<int64_t>(count / least_each, 1, workers.count)),
        workers(workers) {}

  template <class Work>
  void for_each(Work work) const {
    if (parts == 1) return work(0, 0, count);
    for_each_task(workers, parts, [&](int64_t part) {
      const int64_t each = count / parts;
      work(part, part * each, part + 1 == parts ? count : (part + 1) * each);
    });
  }

  int64_t count;
  int64_t parts;
  const Workers& workers;
};

}  // namespace serried
