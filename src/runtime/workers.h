#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace serried {

/// The threads that a program may use. Serried borrows the host's, as two pools ruin each other.
struct Workers {
  using Body = void (*)(int64_t begin, int64_t end, void* context);

  int count = 1;
  /// Calls `body` on parts of 0 .. count that cover it, perhaps at once, and waits for them.
  std::function<void(int count, Body body, void* context)> parallel_for{};
};

inline const Workers kAlone;

/// Gives a worker the next task, until none is left.
using TaskSource = std::function<std::optional<int64_t>()>;

/// Hands out the tasks 0 .. count in order, a few at a time, to the first worker that is free. If
/// tasks throw, this throws what the first of them did, whatever the number of threads.
void share_tasks(const Workers& workers, int64_t count,
                 const std::function<void(const TaskSource&)>& worker);

void for_each_task(const Workers& workers, int64_t count, const std::function<void(int64_t)>& task);

/// Cuts 0 .. count into runs of `length`, and makes a task of each.
void for_each_run(const Workers& workers, int64_t count, int64_t length,
                  const std::function<void(int64_t begin, int64_t end)>& task);

}  // namespace serried
