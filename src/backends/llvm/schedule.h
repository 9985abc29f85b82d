#pragma once

#include <vector>

#include "backends/llvm/target.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// How a level runs: `lanes` iterations at a time.
struct Loop {
  Level level;
  int lanes = 1;

  /// Whether the lanes take all of its iterations, so that nothing is left to loop over.
  bool is_whole() const {
    return level.begin->as_integer() == 0 && level.end->as_integer() == lanes;
  }

  std::optional<int64_t> known_trips() const {
    const auto end = level.end->as_integer();
    if (level.begin->as_integer() != 0 || !end) return std::nullopt;
    return (*end + lanes - 1) / lanes;
  }
};

/// The most lanes that a value has, over all levels.
constexpr int kMostLanes = 64;
/// In instructions. A costlier address is neither found twice to prefetch it, nor waited for alone.
constexpr int kCheapAddress = 16;

/// Of a routine with a ragged level.
Expr end_position_of_block(Routine& routine);

/// Chooses the lanes of each level, from the innermost outwards, while vectors pay. The routine is
/// first reshaped to suit them, so that levels may be joined or split.
std::vector<Loop> schedule(Routine& routine, const Target& target);

}  // namespace serried::cpu
