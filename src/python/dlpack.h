#pragma once

#include <nanobind/ndarray.h>

#include "core/dtype.h"

namespace serried::python {

/// Whether a DLPack device is main memory, which includes the pinned memory of CUDA and ROCm.
inline bool is_in_main_memory(int device_type) {
  return device_type == nanobind::device::cpu::value ||
         device_type == nanobind::device::cuda_host::value ||
         device_type == nanobind::device::rocm_host::value;
}

inline nanobind::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nanobind::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::Bool) code = Code::Bool;
  if (dtype == DType::U8) code = Code::UInt;
  if (dtype == DType::BF16) code = Code::Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes_of(dtype)), 1};
}

}  // namespace serried::python
