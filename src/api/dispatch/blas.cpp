// Serried splits a matrix product among its own threads, which call a private copy of OpenBLAS. A
// serial build of OpenBLAS allocates its work buffers without a lock, so two threads can get the
// same buffer, and it retries for ever if memory runs out. The linker redirects its allocator to
// the wrappers here, which add a lock and check that there is memory for a new buffer.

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
  // OpenBLAS reuses freed buffers, so it needs new memory only if all of them are in use.
  if (buffers_in_use == buffers_made) {
    serried::probe_free_memory(kRoomForABuffer, "matmul");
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
