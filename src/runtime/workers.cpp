#include "runtime/workers.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <tuple>
#include <vector>

#include "cost/tasks.h"

namespace serried {

namespace {

/// The tasks that a thread takes first. Others help once they have run out of their own.
struct Share {
  // Relaxed order suffices: the counter only hands out numbers, and the end of `parallel_for`
  // publishes what the tasks wrote.
  std::atomic<int64_t> next;
  int64_t end = 0;
  // This keeps shares in different cache lines. An aligned allocation would fragment the heap.
  std::array<std::byte, kCacheLine> padding;

  /// The next few tasks, as a range that is empty if none is left.
  std::pair<int64_t, int64_t> claim() {
    const int64_t left = end - next.load(std::memory_order_relaxed);
    if (left <= 0) return {end, end};
    const int64_t taken =
        std::clamp<int64_t>(left / task_size::kRoundsLeft, 1, task_size::kMostAtOnce);
    const int64_t first = next.fetch_add(taken, std::memory_order_relaxed);
    return {std::min(end, first), std::min(end, first + taken)};
  }
};

}  // namespace

// Each thread starts on the same part of a tensor in every kernel, as in an OpenMP loop, and so
// finds there what it or the host's kernel has left in its caches.
void share_tasks(const Workers& workers, int64_t count,
                 const std::function<void(const TaskSource&)>& worker) {
  const int threads = static_cast<int>(std::min<int64_t>(workers.count, count));
  if (threads <= 1) {
    int64_t next = 0;
    return worker([&] { return next < count ? std::optional(next++) : std::nullopt; });
  }
  std::vector<Share> shares(threads);
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].next.store(count * thread / threads, std::memory_order_relaxed);
    shares[thread].end = count * (thread + 1) / threads;
  }
  std::mutex mutex;
  std::atomic<int64_t> first_failed = count + 1;
  std::exception_ptr failure;

  // After a failure, only the tasks before it are handed out, so the lowest one does not depend on
  // timing. Those of a share were claimed in order, and every share has a call of its own.
  auto work = [&](int64_t thread) {
    int64_t current = 0;
    int64_t end = 0;
    int64_t visited = 0;
    try {
      worker([&]() -> std::optional<int64_t> {
        for (++current; visited < threads; ++visited) {
          if (current >= end) std::tie(current, end) = shares[(thread + visited) % threads].claim();
          if (current < std::min(end, first_failed.load(std::memory_order_relaxed))) return current;
          end = current;
        }
        return std::nullopt;
      });
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (current < first_failed) {
        first_failed = current;
        failure = std::current_exception();
      }
    }
  };
  workers.parallel_for(
      threads,
      [](int64_t begin, int64_t end, void* context) {
        for (int64_t thread = begin; thread < end; ++thread)
          (*static_cast<decltype(work)*>(context))(thread);
      },
      &work);
  if (failure) std::rethrow_exception(failure);
}

void for_each_task(const Workers& workers, int64_t count,
                   const std::function<void(int64_t)>& task) {
  share_tasks(workers, count, [&](const TaskSource& next) {
    while (const auto number = next()) task(*number);
  });
}

void for_each_run(const Workers& workers, int64_t count, int64_t length,
                  const std::function<void(int64_t begin, int64_t end)>& task) {
  for_each_task(workers, (count + length - 1) / length,
                [&](int64_t run) { task(run * length, std::min(count, (run + 1) * length)); });
}

}  // namespace serried
