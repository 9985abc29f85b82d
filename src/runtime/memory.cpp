#include "runtime/memory.h"

#include <sys/mman.h>

#include <bit>

namespace serried {

void prefer_large_pages(std::byte* data, int64_t bytes) {
  constexpr int64_t kLargePage = 2 << 20;
  if (bytes < 2 * kLargePage) return;
  const int64_t skipped = -std::bit_cast<intptr_t>(data) & (kLargePage - 1);
  madvise(data + skipped, (bytes - skipped) / kLargePage * kLargePage, MADV_HUGEPAGE);
}

Memory allocate_bytes(int64_t bytes) {
  Memory memory(static_cast<std::byte*>(operator new(bytes, std::align_val_t{kCacheLine})));
  prefer_large_pages(memory.get(), bytes);
  return memory;
}

std::byte* allocate_shared_bytes(int64_t bytes, std::shared_ptr<const void>& owner) {
  // A plain allocation is much faster than an aligned one.
  auto memory = std::make_shared_for_overwrite<std::byte[]>(checked_add(bytes, kCacheLine));
  std::byte* const data =
      memory.get() + (-std::bit_cast<intptr_t>(memory.get()) & (kCacheLine - 1));
  prefer_large_pages(data, bytes);
  owner = std::move(memory);
  return data;
}

}  // namespace serried
