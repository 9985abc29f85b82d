#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace serried {

/// The threads that a program may use. Serried borrows the host's threads where it can, because two
/// pools would compete for the same cores.
struct Workers {
  using Body = void (*)(int64_t begin, int64_t end, void* context);

  int count = 1;
  /// Calls `body` on ranges that together cover [0, count), perhaps in parallel, and waits for
  /// them.
  std::function<void(int count, Body body, void* context)> parallel_for{};
};

/// Only the calling thread.
inline const Workers kSingleThread;

/// Returns the number of the worker's next task, or nothing when none is left.
using TaskSource = std::function<std::optional<int64_t>()>;

/// Runs `worker` on several threads, and hands out the tasks [0, count): to each thread a run of
/// its own, and then what is left of the others'. A worker can keep state, such as scratch memory,
/// between its tasks. If tasks throw, this rethrows the exception of the lowest-numbered one,
/// whatever the number of threads.
void share_tasks(const Workers& workers, int64_t count,
                 const std::function<void(const TaskSource&)>& worker);

void for_each_task(const Workers& workers, int64_t count, const std::function<void(int64_t)>& task);

/// Cuts [0, count) into ranges of `length`, the last perhaps shorter, and runs each as a task.
void for_each_run(const Workers& workers, int64_t count, int64_t length,
                  const std::function<void(int64_t begin, int64_t end)>& task);

}  // namespace serried
