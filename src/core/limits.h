#pragma once

#include <cstdint>

namespace serried {

// What docs/limits.md promises.

/// Of a tensor, ragged axes included. A loop nest has room for twice as many levels.
constexpr int kMostAxes = 32;

/// Of a graph. An operator and its gradient take about ten.
constexpr int kMostNodes = 1'000'000;

/// The bounds of a slice are cut to this size, so that the formula for its length cannot overflow.
constexpr int64_t kFarthestBound = int64_t{1} << 60;

}  // namespace serried
