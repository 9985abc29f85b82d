#include "runtime/mutex.h"

#include <pthread.h>

namespace serried {
namespace {

// Holders of a Mutex share this, and `fork` takes it alone.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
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
  pthread_rwlock_init(&gate, nullptr);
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
