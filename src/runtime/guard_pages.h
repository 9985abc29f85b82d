#pragma once

#include <cstddef>
#include <cstdint>

namespace serried {

// Sanitizers do not instrument generated code. So under SERRIED_DEBUG=guards each buffer ends at an
// inaccessible page, and an access past its end faults.

/// Allocates memory that is directly followed by an inaccessible page. Returns null on failure.
std::byte* allocate_at_guard_page(int64_t bytes);
void free_at_guard_page(std::byte* data);

}  // namespace serried
