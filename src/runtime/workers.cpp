#include "runtime/workers.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "cost/tasks.h"

namespace serried {

void share_tasks(const Workers& workers, int64_t count,
                 const std::function<void(const TaskSource&)>& worker) {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t first_failed = count + 1;
  std::exception_ptr failure;

  const int threads = static_cast<int>(std::min<int64_t>(workers.count, count));

  auto work = [&] {
    int64_t current = 0;
    int64_t end = 0;
    try {
      worker([&]() -> std::optional<int64_t> {
        if (++current >= end) {
          const int64_t taken =
              std::clamp<int64_t>((count - end) / (task_size::kRoundsLeft * std::max(threads, 1)),
                                  1, task_size::kMostAtOnce);
          // Relaxed order suffices: the counter only hands out numbers, and the end of
          // `parallel_for` publishes what the tasks wrote.
          current = std::min(count, next.fetch_add(taken, std::memory_order_relaxed));
          end = current + taken;
        }
        return current < count ? std::optional(current) : std::nullopt;
      });
    } catch (...) {
      // Stop handing out tasks. All lower-numbered tasks are already claimed and still run, so the
      // lowest failure does not depend on timing.
      next = count;
      const std::scoped_lock lock(mutex);
      if (current < first_failed) {
        first_failed = current;
        failure = std::current_exception();
      }
    }
  };
  if (threads <= 1) {
    work();
  } else {
    workers.parallel_for(
        threads,
        [](int64_t, int64_t, void* context) { (*static_cast<decltype(work)*>(context))(); }, &work);
  }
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
