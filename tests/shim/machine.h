// Compiles the CUDA or the Metal text as C++, and runs it on one core. The threads of a group are
// coroutines, which take turns from one barrier to the next. If SERRIED_SHIM_FOLDER is set, the
// texts are left there.

#pragma once

#include <cstdint>

#include "serried/export.h"

namespace serried::shim {

// Python calls these too.
extern "C" SERRIED_API void* shim_compile(const char* given, bool is_cuda);
extern "C" SERRIED_API void shim_launch(void* handle, int64_t groups, int group_size,
                                        void* const* buffers, const void* numbers);

}  // namespace serried::shim
