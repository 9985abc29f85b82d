#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace serried {

/// Maps a value to an unsigned integer with the same order. Adding 0 turns -0 into 0, and every NaN
/// gets the greatest key.
template <class T>
uint64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Bits>(value + T{0});
  if (std::is_integral_v<T>) return bits ^ kSign;
  // Signs are as good as random, so this has no branch.
  const Bits flipped = bits ^ (kSign | (Bits{0} - (bits >> (8 * sizeof(T) - 1))));
  return flipped | (Bits{0} - static_cast<Bits>(std::isnan(value)));
}

}  // namespace serried
