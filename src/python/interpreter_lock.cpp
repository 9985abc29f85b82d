#include "python/interpreter_lock.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace serried::python {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWait = 10s;

// The number of threads that are running Serried's code without the GIL.
std::atomic<int> threads_at_work = 0;
thread_local bool is_at_work = false;
thread_local bool ends_python = false;  // this is the thread that shuts Python down

/// Returns the previous state.
bool set_at_work(bool now) {
  if (now != is_at_work) threads_at_work += now ? 1 : -1;
  return std::exchange(is_at_work, now);
}

PyGILState_STATE take_lock(bool was_at_work) {
  if (was_at_work && Py_IsInitialized() == 0 && !ends_python) sleep_for_ever();
  return unless_python_ends(PyGILState_Ensure);
}

}  // namespace

// Static objects, including LLVM's, are destroyed after Python's exit handlers have run, so no
// thread may still be using them by then.
void wait_for_work_at_exit() {
  Py_AtExit([] {
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (threads_at_work > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  });
  // A forked child has only the thread that forked, and must not wait for the others.
  pthread_atfork(nullptr, nullptr, [] { threads_at_work = is_at_work ? 1 : 0; });
}

void sleep_for_ever() {
  set_at_work(false);
  while (true) pause();
}

Unlocked::Unlocked() : was_at_work_(set_at_work(true)) {
  // During shutdown, the only thread that can still hold the GIL is the one that shuts Python down.
  if (Py_IsInitialized() == 0) ends_python = true;
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  set_at_work(was_at_work_);
  unless_python_ends([&] { PyEval_RestoreThread(state_); });
}

Locked::Locked() : was_at_work_(set_at_work(false)), state_(take_lock(was_at_work_)) {}

Locked::~Locked() {
  set_at_work(was_at_work_);
  PyGILState_Release(state_);
}

}  // namespace serried::python
