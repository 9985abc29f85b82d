// Serried shares a product among its own threads, with a private copy of OpenBLAS. A serial build
// of that hands out its buffers with no lock, so that two threads can get the same one, and it
// tries for ever if there is no memory. The linker sends those calls here.

#include "runtime/memory.h"
#include "runtime/mutex.h"

namespace {

constexpr int64_t kRoomForABuffer = 129 << 20;

serried::Mutex mutex;
int buffers_made = 0;
int buffers_in_use = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void* __real_blas_memory_alloc(int kind);
void __real_blas_memory_free(void* buffer);

void* __wrap_blas_memory_alloc(int kind) {
  const std::scoped_lock lock(mutex);
  if (buffers_in_use == buffers_made) {
    serried::require_room(kRoomForABuffer, "matmul");
    ++buffers_made;
  }
  ++buffers_in_use;
  return __real_blas_memory_alloc(kind);
}

void __wrap_blas_memory_free(void* buffer) {
  const std::scoped_lock lock(mutex);
  --buffers_in_use;
  __real_blas_memory_free(buffer);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
