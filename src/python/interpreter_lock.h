#pragma once

#include <cxxabi.h>

#include "python/bindings.h"

// When Python ends, it stops a daemon thread that wants its lock by unwinding the thread's stack.
// That would run destructors without the lock, or abort. Here such a thread sleeps instead, until
// the process has gone, and one that is at work delays the end until it is done.

namespace serried::python {

void wait_for_work_at_exit();

[[noreturn]] void sleep_for_ever();

/// For work that may run Python code, on a thread that has the lock.
template <class Work>
auto unless_python_ends(Work work) try {
  return work();
} catch (const abi::__forced_unwind&) {
  sleep_for_ever();
}

class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked(Unlocked&&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  Unlocked& operator=(Unlocked&&) = delete;
  ~Unlocked();

 private:
  bool was_at_work_;
  PyThreadState* state_;
};

class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked(Locked&&) = delete;
  Locked& operator=(const Locked&) = delete;
  Locked& operator=(Locked&&) = delete;
  ~Locked();

 private:
  bool was_at_work_;
  PyGILState_STATE state_;
};

template <class Work>
auto unlocked(Work work) {
  const Unlocked released;
  return unless_python_ends(work);
}

/// On any thread, whether or not it has the lock.
template <class Work>
auto locked(Work work) {
  const Locked held;
  return unless_python_ends(work);
}

}  // namespace serried::python
