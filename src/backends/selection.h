#pragma once

#include <string_view>

#include "backends/gpu/device.h"
#include "runtime/backend.h"

namespace serried {

/// Loads the back end if need be. An empty name stands for SERRIED_CODEGEN, or else for llvm.
/// A GPU other than the first is named like "cuda:1".
/// Throws Error for a name that is unknown, or a back end that is not installed.
const Backend& backend_named(std::string_view name);

/// Adds a back end whose driver is the host's.
void add_backend(const std::string& name, gpu::Device& device);

}  // namespace serried
