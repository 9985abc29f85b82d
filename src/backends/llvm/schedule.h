#pragma once

#include <string>
#include <vector>

#include "cost/machine.h"
#include "loops/routine.h"

namespace serried::cpu {

/// Memory that an iteration asks for, because a later one will gather it.
struct Prefetch {
  BufferId buffer;
  DType dtype;
  Expr offset;  // of the first byte, for each lane
  int64_t bytes;
};

/// How a level runs: `lanes` iterations at a time. With more lanes than one vector has, the loop is
/// in effect unrolled.
struct Loop {
  Level level;
  int lanes = 1;
  std::vector<Prefetch> prefetches{};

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

/// A comparison in the guard of a load that fails only near the edges of the loops.
struct EdgeTest {
  Expr comparison;
  /// It holds in all lanes of a tile, and throughout the sequential loops. There, each variable of
  /// a parallel level stands for its first lane.
  Expr holds_throughout;
};

/// How a routine runs. Every choice about its loops is made here, before any code is.
struct Schedule {
  /// One for each level, in memory order. Their lanes together are the tile.
  std::vector<Loop> loops;
  /// The order of those that are not whole, as places in `loops`, from the outermost. Parallel
  /// loops go outside, so that the totals of the sequential ones stay in registers.
  std::vector<int> parallel{};
  std::vector<int> sequential{};
  /// Tiles that pass all of these run a second version of the sequential loops, with no masks.
  std::vector<EdgeTest> edge_tests{};
  /// Whether sums of floats are so long that they are moved into a second total now and then.
  bool banks_sums = false;

  /// Whether each loop, but for those of these variables, is known to have an iteration. An index
  /// is in range only if all do, so no load may move out of one that might not.
  bool always_run(VariableSet but_for) const;
};

/// The most lanes that a value has, over all levels.
constexpr int kMostLanes = 64;
/// In instructions. A costlier address is neither found twice to prefetch it, nor waited for alone.
constexpr int kCheapAddress = 16;

/// Of a routine with a ragged level.
Expr end_position_of_block(Routine& routine);

/// Reshapes the routine's levels, and says how to run them.
Schedule schedule(Routine& routine, const Machine& machine);

/// For `explain`, such as "for row, reduce pos; tile 16 i0; prefetches gathers".
std::string to_string(const Schedule& schedule);

}  // namespace serried::cpu
