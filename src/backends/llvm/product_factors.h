#pragma once

#include "backends/llvm/product_emitter.h"

namespace serried::cpu {

/// Brings the factors of a dense product to its tiles: it walks their terms, packs them where the
/// schedule says so, and prefetches what the tiles and the later stages will read.
class ProductFactors : protected ProductEmitter {
 protected:
  /// The packed copy of a factor for some rows or columns, if there is one.
  using Packed = std::optional<Matrix>;
  using Visit = llvm::function_ref<void(Range, Packed)>;
  using Run = llvm::function_ref<void(Range, Value*)>;

  /// Some terms of a chunk: a range of the level `terms[depth]`, with an origin as in `descend`.
  struct Terms {
    int depth;
    Range range;
    Value* origin;
  };

  ProductFactors(Builder& builder, Routine& routine, const ProductSchedule& plan,
                 const Machine& machine);

  int group_columns() const { return static_cast<int>(plan_.panels_at_once) * width_; }

  Terms terms_of(Range chunk);
  /// Runs over the levels of terms from `depth` on, up to `last`. `body` gets the range of that
  /// level, and the number within the chunk that its iteration 0 would have.
  void descend(int depth, Range range, Value* origin, int last, Run body);
  /// Runs over the terms, `step` at a time along the innermost level, whose variable is left to
  /// `body`. That also gets the number of the first term within the chunk.
  void each_term(Terms terms, int step, llvm::function_ref<void(Value*, Value*)> body);

  /// The column factor for the current term, in the vectors of the panel that starts at `column`.
  Vectors panel_row(Value* column);
  void pack_panels(Range group, Range chunk);
  /// Cuts a group of columns into those of each panel.
  void each_panel(Range group, Visit body);
  /// Cuts `rows` into those of each tile. A packed row factor has a vector for each term.
  void each_row_of_tiles(Range rows, Range chunk, Visit body);

  /// Plans the prefetches of `Stage::upcoming`. Each is the start of a row, and stands for all the
  /// block's rows. Every step of a tile fetches a little, so that the last step reaches the end.
  void start_streams();
  void advance_streams();
  void prefetch_rows(Value* first);
  void prefetch_panel_row(Value* term, Value* column);
  void prefetch_awaited(Value* row, Value* column);

  int width_;  // the columns of a panel

 private:
  Matrix part_of(Matrix stack, Value* number);
  Value* tiles_between(Range first, Range later);
  void pack(Matrix panel, Value* column, Range chunk);
  void pack_rows(Range rows, Range chunk);

  int64_t panel_rows_;
  Packed panels_;  // one below another
  Packed strips_;  // the row factor of several tiles, likewise
  struct Stream {
    Value* cursor;
    Value* stride;  // in bytes
    int64_t most;   // that the stride can be
  };
  std::vector<Stream> streams_;
};

}  // namespace serried::cpu
