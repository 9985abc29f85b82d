#pragma once

#include <string>

#include "backends/gpu/device.h"

namespace serried::gpu {

/// The types, macros and functions that kernels are written in. They hide the differences between
/// dialects, so the kernel text that follows is the same for all.
std::string prelude_of(Dialect dialect);

}  // namespace serried::gpu
