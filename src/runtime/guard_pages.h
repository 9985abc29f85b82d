#pragma once

#include <cstddef>
#include <cstdint>

namespace serried {

// No sanitizer sees generated code. Under SERRIED_DEBUG=guards the processor checks it instead.

/// The byte after the last is on a page that cannot be touched. Null if there is no memory.
std::byte* allocate_at_guard_page(int64_t bytes);
void free_at_guard_page(std::byte* data);

}  // namespace serried
