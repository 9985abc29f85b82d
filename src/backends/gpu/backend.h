#pragma once

#include "backends/gpu/device.h"
#include "runtime/backend.h"

namespace serried::gpu {

/// Runs every step on `device`. Tensors that the host has in main memory are copied there when they
/// are first read, and back when the host needs them.
Backend backend_on(Device& device, std::string_view name);

}  // namespace serried::gpu
