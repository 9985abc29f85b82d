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

constexpr VariableId kRow = 0;       // the variable of the outer level
constexpr VariableId kPosition = 1;  // the variable of the ragged level
/// The variable of a second ragged level inside the first, for pairs of elements of one row. Each
/// of its bounds is a bound of the row, the position, or the position plus one.
constexpr VariableId kPartner = 2;
/// Dense levels take variables from here on, the parallel levels before the sequential ones.
constexpr VariableId kFirstDense = 3;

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
  Size extent = 0;  // of a dense level: `end` as a Size, for the shapes of new buffers
  /// Marks a long reduction that the compiler would have split among threads, had the back end not
  /// asked to do that itself.
  bool is_split_by_backend = false;

  bool operator==(const Level&) const = default;
};

struct Store {
  BufferId buffer;
  Index index;
  Expr value;
  std::optional<ScalarOp> combine{};  // if set, the store does buffer[index] = combine(old, value)
  /// If set, the store bypasses the caches in calls where its buffer has at least this many bytes.
  /// In a routine, it is set only if the buffer is known to be that large.
  std::optional<int64_t> streams_from{};

  /// In a stage that reduces, whether the store runs for each term rather than once for each
  /// result.
  bool for_each_term = false;

  bool streams() const { return streams_from.has_value(); }
};

/// Stops the program with an error unless `condition` holds at every iteration.
struct Check {
  CheckId id;
  Expr condition;
  std::vector<Expr> reported;  // fills the {} of the message
};

/// A loop nest, with its stores and checks. Levels are listed in the memory order of what is read;
/// the back end chooses the actual loop order. Checks and stores run once for each iteration of the
/// levels that are not reduced, except for stores marked `for_each_term`.
struct Stage {
  std::vector<Level> levels{};
  std::vector<Store> stores{};
  std::vector<Check> checks{};
  /// The checks that make this stage's indices safe. They must have passed in all blocks before the
  /// stage starts.
  std::set<CheckId> after{};
  std::vector<Origin> origins;  // the first is that of the value that the stage was made for
  /// A hint, which a back end may ignore: the buffers that no earlier stage of the kernel has
  /// brought into the caches.
  std::set<BufferId> cold{};
  /// Another hint: loads of the next block's data, to be prefetched. They are never executed as
  /// loads, so they may be out of bounds.
  std::vector<Expr> upcoming{};

  /// Marks a matrix product: a stage whose only reduction is a sum of products, in which a factor
  /// has a parallel level that the other does not use. It has no checks.
  struct Product {
    Size own_values = 0;           // that each row or element of a block reads and writes
    Size shared_values = 0;        // that the whole block shares: weights, or partial results
    VariableSet short_levels = 0;  // those of unknown extent that are expected to be short
    /// If the second factor's zeros may be skipped, four loads from the results of `ListNonzeros`:
    /// where the current column starts and ends, the first term, and the first value.
    std::vector<Expr> nonzeros{};
  };
  std::optional<Product> product{};

  bool is_short(const Level& level) const {
    return product && (product->short_levels & bit_of(level.variable)) != 0;
  }

  /// Adds `origin` to `origins`, unless it is there already.
  void add_origin(const Origin& origin);
  const Level* find(LevelKind kind) const;
  bool has(Role role) const;
  bool has_backend_split() const;
  /// Whether it has an inner reduction or a second ragged level.
  bool is_nested() const;
  /// Whether all that it does is store a Place. Its last two levels are then the ranks and the
  /// terms.
  bool selects() const {
    return stores.size() == 1 && checks.empty() && stores[0].value->kind == ExprKind::Place;
  }
  /// Whether it has a reduction or a scan by that operation.
  bool aggregates_by(ScalarOp op) const;
  /// Whether it writes for each element of the partition, rather than for each row.
  bool is_per_element() const;
  /// Whether the stage has a ragged level and depends on which row an element is in. If it does
  /// not, a back end can run one flat loop over all the elements of a block.
  bool tells_rows_apart() const;

  /// The root expressions of the stores and checks.
  std::vector<Expr> sinks() const;
  /// The sinks, the bounds of the levels, and all of their subexpressions, operands first.
  std::vector<Expr> expressions() const;
  /// Like `expressions`, but including the `upcoming` loads.
  std::vector<Expr> expressions_with_hints() const;
  struct Access {
    Expr offset;
    DType dtype;
    BufferId buffer;
    bool is_store = false;
    bool is_guarded = false;
  };
  /// The loads and stores of a stage whose indices have been flattened into offsets.
  std::vector<Access> accesses() const;
  std::set<BufferId> reads() const;
  /// The buffers that the stage reads or writes.
  std::set<BufferId> buffers() const;
  /// Replaces each root expression, including bounds and hints, by `rule` of it.
  void rewrite(const std::function<Expr(Expr)>& rule);
};

}  // namespace serried
