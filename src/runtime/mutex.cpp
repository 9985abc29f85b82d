#include "runtime/mutex.h"

#include <pthread.h>

namespace serried {
namespace {

// Holders of a Mutex share this, and `fork` takes it alone. Busy threads must not starve it.
constexpr pthread_rwlock_t kOpen = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpen;
// A driver may fork to run its compiler, and must not wait for itself.
thread_local int held = 0;

void before_fork() {
  if (held == 0) pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  if (held == 0) pthread_rwlock_unlock(&gate);
}

// Its thread has another id, and so cannot unlock the gate.
void in_child() {
  gate = kOpen;
  if (held > 0) pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int kHandlers = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

void Mutex::lock() {
  if (held++ == 0) pthread_rwlock_rdlock(&gate);
  own_.lock();
}

void Mutex::unlock() {
  own_.unlock();
  if (--held == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace serried
