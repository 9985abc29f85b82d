#pragma once

#include "api/tensor/state.h"
#include "runtime/backend.h"

namespace serried {

std::string_view name_of(Device device);

/// Where an operator on these runs: on meta if any is, else on a device other than the CPU if any
/// is.
Device device_of(std::span<const Tensor> tensors, Device otherwise = Device::Cpu);
/// Whether it has memory of its own.
inline bool is_remote(Device device) { return device != Device::Cpu && device != Device::Meta; }
/// The only one that can reach the memory of a remote device.
const Backend& backend_of(Device device);

/// `x`, if it is there; else a copy. It is not traced, and has data unless it goes to meta.
Tensor moved_to(const Tensor& x, Device device);

}  // namespace serried
