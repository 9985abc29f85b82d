#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace serried {

/// Maps a value to an unsigned integer with the same order. Adding 0 turns -0 into 0, and every NaN
/// gets the greatest key.
template <class T>
uint64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Bits>(value + T{0});
  if (std::is_integral_v<T>) return bits ^ kSign;
  if (std::isnan(value)) return std::numeric_limits<Bits>::max();
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

}  // namespace serried
