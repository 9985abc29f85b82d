#include "api/tensor/state.h"

#include "api/tensor/devices.h"
#include "api/tensor/location.h"
#include "api/tracing/trace.h"
#include "runtime/memory.h"

namespace serried {

Tensor allocate_tensor(DType dtype, std::vector<int64_t> shape, Device device) {
  const int64_t bytes = checked_mul(element_count(shape), bytes_of(dtype));
  std::vector<int64_t> strides = dense_strides(shape);
  TensorState state{dtype, device, {nullptr, std::move(shape), std::move(strides)}};
  if (is_remote(device)) {
    RemoteMemory::Allocation memory = backend_of(device).memory->allocate(bytes);
    state.view.remote = {memory.get()};
    state.owner = std::move(memory);
  } else {
    state.view.data = allocate_shared_bytes(bytes, state.owner);
  }
  return make_tensor(std::move(state));
}

Tensor with_offsets(const Tensor& values, Tensors offsets) {
  TensorState state = values.state();
  state.offsets = concatenated(std::move(offsets), state.offsets);
  return make_tensor(std::move(state));
}

Tensor innermost_values(const Tensor& x) {
  TensorState state = x.state();
  state.offsets.clear();
  state.is_number = false;
  return make_tensor(std::move(state));
}

Tensor number_tensor(Scalar number) {
  const auto owner = std::make_shared<int64_t>();
  number.store(owner.get());
  return make_tensor({.dtype = number.dtype(),
                      .view = {reinterpret_cast<std::byte*>(owner.get()), {}, {}},
                      .owner = owner,
                      .is_number = true});
}

void require_data(const Tensor& x, std::string_view what, Location where) {
  const TensorState& state = x.state();
  const Origin origin{std::string(what),
                      state.traced || state.device == Device::Meta ? locate(where) : ""};
  if (state.traced) {
    throw DataDependentError(origin.blame(fmt::format(
        "needs the values of a tensor, but the function is being traced, and the result of {} has "
        "none yet.\n"
        "  To choose between tensors, use `where`. To use the values, return the tensor and read "
        "it outside.\n"
        "  A flag or a count that is known beforehand can be passed as a plain bool or integer.",
        state.traced->values->origin.to_string())));
  }
  if (state.device == Device::Meta) {
    throw DataDependentError(origin.blame(
        "needs the values of a tensor, but the meta device has only its dtype and shape"));
  }
}

void require_main_memory(const Tensor& x, std::string_view what, Location where) {
  require_data(x, what, where);
  if (x.device() == Device::Cpu) return;
  throw Error(Origin{std::string(what), locate(where)}.blame(
      fmt::format("needs a tensor in main memory, but this one is on {}; `to_device` copies it to "
                  "the cpu",
                  name_of(x.device()))));
}

}  // namespace serried
