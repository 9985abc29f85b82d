#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/origin.h"
#include "loops/expr.h"

namespace serried {

using CheckId = int;

constexpr VariableId kRow = 0;       // of the outer level
constexpr VariableId kPosition = 1;  // of the ragged level
/// Of a second ragged level inside the first, for pairs of elements of one row. Each of its bounds
/// is a bound of the row, the position, or the position plus one.
constexpr VariableId kPartner = 2;
constexpr VariableId kFirstDense = 3;  // parallel levels are numbered before the others

enum class LevelKind : uint8_t {
  Outer,   // the kernel's axis, of which a stage runs one block at a time
  Ragged,  // the positions in one row of the kernel's partition
  Dense,
};

enum class Role : uint8_t {
  Parallel,  // iterations are independent
  Reduced,   // iterations are combined by Reduce, in any fixed order
  Ordered,   // iterations run in order: scans, and updates that may collide
};

struct Level {
  LevelKind kind;
  Role role;
  VariableId variable;
  Expr begin;
  Expr end;
  bool descending = false;
  Size extent = 0;       // of a dense level, to size buffers by
  bool is_long = false;  // it would have been split, and is left for the back end to

  bool operator==(const Level&) const = default;
};

struct Store {
  BufferId buffer;
  Index index;
  Expr value;
  std::optional<ScalarOp> combine{};  // with what is there already
  /// It bypasses the caches if its buffer has this many bytes. In a routine, that is known to hold.
  std::optional<int64_t> streams_from{};

  bool for_each_term = false;  // of the stage's reductions, rather than for each result

  bool streams() const { return streams_from.has_value(); }
};

/// Stops the program with an error unless `condition` holds at every iteration.
struct Check {
  CheckId id;
  Expr condition;
  std::vector<Expr> reported;  // fills the {} of the message
};

/// A loop nest and what it writes. Levels are listed in the memory order of what is read, and say
/// nothing of how the loops run. Checks, and stores but those for each term, happen once for each
/// iteration of the levels that are not reduced.
struct Stage {
  std::vector<Level> levels{};
  std::vector<Store> stores{};
  std::vector<Check> checks{};
  std::set<CheckId> after{};    // these make its indices safe, so they must have passed everywhere
  std::vector<Origin> origins;  // first, that of the value it was made for
  // Hints, which a back end may ignore.
  std::set<BufferId> cold{};  // no earlier stage of its kernel has brought these into the caches
  std::vector<Expr>
      upcoming{};  // loads that never run: the next block's, and perhaps out of bounds

  void credit(const Origin& origin);
  const Level* find(LevelKind kind) const;
  bool has(Role role) const;
  bool has_long_reduction() const;
  /// Whether it has an inner reduction or a second ragged level.
  bool is_nested() const;
  /// Whether it has a reduction or a scan by that operation.
  bool aggregates_by(ScalarOp op) const;
  /// Whether it writes for each element of the partition, rather than for each row.
  bool is_per_element() const;
  /// Whether it has a ragged level, and it matters which row an element is in.
  bool tells_rows_apart() const;

  /// The expressions of its stores and checks.
  std::vector<Expr> sinks() const;
  /// Those, the bounds of its levels, and all their operands, operands first.
  std::vector<Expr> expressions() const;
  /// The same, and those of its hints.
  std::vector<Expr> expressions_with_hints() const;
  std::set<BufferId> reads() const;
  /// That it reads or writes.
  std::set<BufferId> buffers() const;
  void rewrite(const std::function<Expr(Expr)>& rule);
};

}  // namespace serried
