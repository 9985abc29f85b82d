#pragma once

#include "loops/interpreter.h"
#include "operators/array.h"
#include "serried/tensor.h"

namespace serried {

class Trace;

/// A tensor is either in the memory of its device, or on the meta device, or stands for a value of
/// a trace.
struct TensorState {
  DType dtype;
  Device device = Device::Cpu;
  View view{};                          // of the innermost values
  std::shared_ptr<const void> owner{};  // of their memory
  bool is_number = false;
  /// For each ragged axis, outermost first. They span all that is inside them, from any start. As
  /// their memory may be the user's, nothing relies on that without a check.
  Tensors offsets{};

  std::shared_ptr<Trace> trace{};
  std::optional<Array> traced{};
};

struct SymbolicDim {
  std::shared_ptr<Trace> trace;
  Size size;
};

inline Tensor make_tensor(TensorState state) {
  return Tensor(std::make_shared<const TensorState>(std::move(state)));
}

/// In row-major order, and not initialised.
Tensor allocate_tensor(DType dtype, std::vector<int64_t> shape, Device device = Device::Cpu);
/// `values` in rows. There is no check.
Tensor with_offsets(const Tensor& values, Tensors offsets);
/// As a dense tensor, with no copy.
Tensor innermost_values(const Tensor& x);
Tensor number_tensor(Scalar number);
/// Throws DataDependentError unless the values are in memory. `what` needs them.
void require_data(const Tensor& x, std::string_view what, Location where);
/// The same, but throws Error for any device but the CPU.
void require_main_memory(const Tensor& x, std::string_view what, Location where);

}  // namespace serried
