#include "core/dtype.h"

#include <algorithm>
#include <array>

namespace serried {

std::string_view name_of(DType dtype) {
  constexpr std::array kNames{"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

int bytes_of(DType dtype) {
  constexpr std::array kBytes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(dtype)];
}

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::U8 && high == DType::I8) return DType::I16;
  if (low == DType::F16 && high == DType::BF16) return DType::F32;
  return high;
}

}  // namespace serried
