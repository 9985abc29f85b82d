#include "runtime/guard_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace serried {
namespace {

/// Stored just before the data, so that `free_at_guard_page` can find what to unmap.
struct Mapping {
  void* start;
  size_t bytes;
};

}  // namespace

std::byte* allocate_at_guard_page(int64_t bytes) {
  const size_t page = getpagesize();
  const size_t usable = ((bytes + sizeof(Mapping)) / page + 1) * page;
  const Mapping mapping{
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      usable + page};
  if (mapping.start == MAP_FAILED) return nullptr;
  std::byte* const end = static_cast<std::byte*>(mapping.start) + usable;
  if (mprotect(end, page, PROT_NONE) != 0) {
    munmap(mapping.start, mapping.bytes);
    return nullptr;
  }
  std::memcpy(end - bytes - sizeof mapping, &mapping, sizeof mapping);
  return end - bytes;
}

void free_at_guard_page(std::byte* data) {
  Mapping mapping{};
  std::memcpy(&mapping, data - sizeof mapping, sizeof mapping);
  munmap(mapping.start, mapping.bytes);
}

}  // namespace serried
