#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cost/machine.h"

namespace serried {

/// Says what could not be had.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // which can be copied without an allocation
};

/// Throws OutOfMemory unless so many bytes could be had now. This goes before a call into a library
/// that cannot report their lack.
void require_room(int64_t bytes, std::string_view purpose);

struct FreeMemory {
  void operator()(std::byte* data) const;
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

/// Asks for large pages, if the memory is large. A fault for each small one can cost more than the
/// kernel that fills it.
void prefer_large_pages(std::byte* data, int64_t bytes);

/// Uninitialised, and aligned to a cache line.
Memory allocate_bytes(int64_t bytes);
/// The same, for as long as `owner` or a copy of it lives.
std::byte* allocate_shared_bytes(int64_t bytes, std::shared_ptr<const void>& owner);

}  // namespace serried
