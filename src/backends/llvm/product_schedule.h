#pragma once

#include <optional>
#include <string>

#include "cost/products.h"
#include "loops/routine.h"

namespace serried::cpu {

inline std::optional<int64_t> known_extent(const Level& level) {
  return level.begin->as_integer() == 0 ? level.end->as_integer() : std::nullopt;
}

/// How a matrix product runs in register tiles. Two of the parallel levels are its rows and its
/// columns, and the others are loops around it.
struct ProductSchedule {
  Expr sum;            // the Reduce of the products
  Expr row_factor;     // does not vary along the columns
  Expr column_factor;  // does not vary along the rows; its values for some columns are a panel
  Level rows;
  Level columns;
  std::vector<Level> batch{};
  std::vector<Level> terms{};  // the reduced levels, outermost first
  ProductForm form{};
  RegisterTile tile{};

  /// Successive terms: `length` iterations of the level `terms[level]`, with all iterations of the
  /// levels inside it. That makes up to `terms` of them.
  struct Stretch {
    int level = 0;
    int64_t length = 1;
    int64_t terms = 1;
    bool is_all = false;
  };
  /// A tile visits the terms a chunk at a time. With only one, it is final when it leaves the
  /// registers.
  Stretch chunk{};
  Stretch run{};     // the part of a chunk that an accumulator takes
  int unrolled = 1;  // the terms in each trip of the innermost loop

  /// Whether the stores are so cheap that each row of a tile gets its own copy of their code.
  bool stores_from_registers = false;

  /// Whether only the nonzeros of the column factor are multiplied. The lanes then hold rows, and
  /// `form.source` describes the row factor.
  bool skips_zeros = false;

  int64_t panels_at_once = 1;      // which a row of tiles visits before the next row does
  int64_t panels_in_progress = 1;  // whose totals wait for further chunks at the same time
  /// If the terms of the row factor lie far apart, it is copied for so many rows of tiles at a
  /// time.
  int64_t packed_row_tiles = 0;
  /// The bytes of the row factor that are prefetched for each row of the next tile.
  int64_t prefetched_bytes = 0;
  /// The most bytes that a trip of the innermost loop prefetches for each of `Stage::upcoming`.
  std::vector<int64_t> streamed_bytes{};
  /// What the stores of a tile will read and write outside the caches. It is prefetched row by row,
  /// while the tile adds its terms.
  std::vector<Stage::Access> awaited{};

  int panel_width() const { return tile.vectors * (form.has_terms_in_lanes ? 1 : tile.lanes); }
  /// The iterations of a level that one step of a tile covers.
  int step_along(const Level& level) const;
};

/// Gives nullopt unless the routine is a product that still has rows and columns at its sizes.
std::optional<ProductSchedule> schedule_product(Routine& routine, const Machine& machine);

/// The schedule as `explain` prints it: "product; tile 6 row by 64 i0; packs".
std::string to_string(const ProductSchedule& schedule);

}  // namespace serried::cpu
