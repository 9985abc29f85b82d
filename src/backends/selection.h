#pragma once

#include <string_view>

#include "backends/gpu/device.h"
#include "runtime/backend.h"

namespace serried {

/// Returns the back end of this name, and loads it on first use. An empty name means
/// SERRIED_CODEGEN, or else llvm. A GPU other than the first is named like "cuda:1". Throws Error
/// if the name is unknown or the back end is not installed.
const Backend& backend_named(std::string_view name);

/// Registers a GPU back end whose driver the host provides. Does nothing if the name already has
/// one.
void add_backend(const std::string& name, gpu::Device& device);

}  // namespace serried
