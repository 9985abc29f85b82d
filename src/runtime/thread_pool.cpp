#include "runtime/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/cores.h"

namespace serried {
namespace {

std::atomic<int> thread_count = default_thread_count();

/// Runs one job at a time. The pool's threads and the caller claim the job's parts one by one.
class Pool {
 public:
  void run(int parts, Workers::Body body, void* context) {
    // A forked child has none of the pool's threads, and a nested or concurrent call finds them
    // busy. In either case the caller runs all parts itself.
    if (getpid() != process_ || is_taken_.exchange(true)) return body(0, parts, context);
    std::unique_lock lock(mutex_);
    grow_to(parts - 1);
    job_ = {body, context, parts, parts};
    has_work_.notify_all();
    work(lock);
    is_done_.wait(lock, [&] { return job_.unfinished == 0; });
    is_taken_ = false;
  }

 private:
  struct Job {
    Workers::Body body = nullptr;
    void* context = nullptr;
    int unclaimed = 0;
    int unfinished = 0;
  };

  void grow_to(int count) try {
    for (; threads_ < count; ++threads_) std::thread([this] { serve(); }).detach();
  } catch (const std::exception&) {
    return;  // the existing threads, or the caller alone, then run all parts
  }

  void work(std::unique_lock<std::mutex>& lock) {
    while (job_.unclaimed > 0) {
      const Job job = job_;
      --job_.unclaimed;
      lock.unlock();
      job.body(job.unclaimed - 1, job.unclaimed, job.context);
      lock.lock();
      if (--job_.unfinished == 0) is_done_.notify_one();
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return job_.unclaimed > 0; });
      work(lock);
    }
  }

  const pid_t process_ = getpid();
  std::atomic<bool> is_taken_ = false;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_done_;
  int threads_ = 0;
  Job job_;
};

}  // namespace

Workers own_workers() {
  return {thread_count, [](int parts, Workers::Body body, void* context) {
            // The pool is never destroyed, because its detached threads outlive `main`.
            static Pool* const pool = new Pool;
            pool->run(parts, body, context);
          }};
}

int own_thread_count() { return thread_count; }

void set_own_thread_count(int count) { thread_count = count; }

}  // namespace serried
