#pragma once

#include <string>

#include "backends/gpu/device.h"

namespace serried::gpu {

/// The types, macros and functions that every kernel is written in. What follows them is the same
/// text in all dialects.
std::string prelude_of(Dialect dialect);

}  // namespace serried::gpu
