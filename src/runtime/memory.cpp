#include "runtime/memory.h"

#include <sys/mman.h>

#include <bit>

#include "core/debug.h"
#include "core/polynomial.h"
#include "runtime/guard_pages.h"

namespace serried {
namespace {

[[noreturn]] void reject(int64_t bytes, std::string_view purpose = "a tensor") {
  throw OutOfMemory(fmt::format("out of memory, as {} needs {} bytes", purpose, bytes));
}

}  // namespace

void probe_free_memory(int64_t bytes, std::string_view purpose) {
  void* const room =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) reject(bytes, purpose);
  munmap(room, bytes);
}

void FreeMemory::operator()(std::byte* data) const {
  kGuarding ? free_at_guard_page(data) : operator delete(data, std::align_val_t{kCacheLine});
}

void prefer_large_pages(std::byte* data, int64_t bytes) {
  constexpr int64_t kLargePage = 2 << 20;
  if (bytes < 2 * kLargePage) return;
  const int64_t skipped = -std::bit_cast<intptr_t>(data) & (kLargePage - 1);
  madvise(data + skipped, (bytes - skipped) / kLargePage * kLargePage, MADV_HUGEPAGE);
}

Memory allocate_bytes(int64_t bytes) {
  Memory memory(kGuarding ? allocate_at_guard_page(bytes)
                          : static_cast<std::byte*>(operator new(
                                bytes, std::align_val_t{kCacheLine}, std::nothrow)));
  if (!memory) reject(bytes);
  prefer_large_pages(memory.get(), bytes);
  return memory;
}

std::byte* allocate_shared_bytes(int64_t bytes, std::shared_ptr<const void>& owner) try {
  if (kGuarding) {
    const std::shared_ptr<std::byte> guarded = allocate_bytes(bytes);
    owner = guarded;
    return guarded.get();
  }
  // Allocating a little more and aligning by hand is much faster than an aligned allocation.
  auto memory = std::make_shared_for_overwrite<std::byte[]>(checked_add(bytes, kCacheLine));
  std::byte* const data =
      memory.get() + (-std::bit_cast<intptr_t>(memory.get()) & (kCacheLine - 1));
  prefer_large_pages(data, bytes);
  owner = std::move(memory);
  return data;
} catch (const std::bad_alloc&) {
  reject(bytes);
}

}  // namespace serried
