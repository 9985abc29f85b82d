// Serried shares a product among its own threads, with a private copy of OpenBLAS. A serial build
// of that hands out its buffers with no lock, so that two threads can get the same one. The linker
// sends those calls here.

#include <mutex>

namespace {
std::mutex mutex;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void* __real_blas_memory_alloc(int kind);
void __real_blas_memory_free(void* buffer);

void* __wrap_blas_memory_alloc(int kind) {
  const std::scoped_lock lock(mutex);
  return __real_blas_memory_alloc(kind);
}

void __wrap_blas_memory_free(void* buffer) {
  const std::scoped_lock lock(mutex);
  __real_blas_memory_free(buffer);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
