#pragma once

#include "api/tensor/state.h"
#include "runtime/backend.h"

namespace serried {

std::string_view name_of(Device device);

/// The device on which an operator on these tensors runs. The meta device takes precedence over a
/// remote device, which takes precedence over the CPU.
Device device_of(std::span<const Tensor> tensors, Device otherwise = Device::Cpu);
/// Whether the device has its own memory, apart from main memory.
inline bool is_remote(Device device) { return device != Device::Cpu && device != Device::Meta; }
/// The one back end that can access the memory of a remote device.
const Backend& backend_of(Device device);

/// Returns `x` if it is on `device`, and otherwise a copy there. `x` must not be traced, and must
/// have data unless `device` is the meta device.
Tensor moved_to(const Tensor& x, Device device);

}  // namespace serried
