#include "backends/llvm/product_nest.h"

#include <llvm/Analysis/VectorUtils.h>

#include "backends/llvm/arithmetic.h"
#include "backends/llvm/product_factors.h"
#include "backends/llvm/shuffles.h"
#include "backends/llvm/sparse_product.h"
#include "core/algorithm.h"

namespace serried::cpu {
namespace {

/// The rows whose totals wait in memory, in whole tiles.
int64_t rows_in_progress(const ProductSchedule& plan) {
  const int64_t most =
      plan.chunk.is_all
          ? 1
          : std::min(kRowsInProgress, known_extent(plan.rows).value_or(kRowsInProgress));
  return ((std::max<int64_t>(most, 1) - 1) / plan.tile.rows + 1) * plan.tile.rows;
}

/// Emits a matrix product in the loops of Goto and van de Geijn's method:
///
///   for each group of rows and of columns:
///     for each chunk of the terms, for each group of panels:
///       pack the panels, if that pays
///       for each row of tiles:
///         pack its rows, if that pays
///         for each tile: add the terms in registers, run by run, and move the sums to the totals
///     evaluate the stage's stores on the totals
///
/// The factors and the stores are arbitrary expressions, so they may gather, convert or apply an
/// activation. With a single chunk, each tile is stored at once, while it is in the first cache.
///
/// A tile at the end of the rows repeats the last row, and one at the end of the columns has masked
/// lanes. So the innermost loop has one version, and every result adds its terms in the same order.
class ProductNest : ProductFactors {
 public:
  ProductNest(Builder& builder, Routine& routine, const ProductSchedule& plan,
              const Machine& machine)
      : ProductFactors(builder, routine, plan, machine),
        vector_(llvm::FixedVectorType::get(element_, plan.tile.lanes)),
        group_rows_(rows_in_progress(plan)),
        totals_(stack_matrix(
            group_rows_,
            width_ * (plan.chunk.is_all ? 1 : static_cast<int>(plan.panels_in_progress)))),
        earlier_runs_(stack_matrix(plan.tile.rows, plan.tile.vectors * plan.tile.lanes)) {}

  void emit() {
    start_streams();
    each_iteration(plan_.batch, [&] {
      const Range rows = range_of(plan_.rows);
      // A load in a panel need only be in range if there is a row to use it.
      when(b_, b_.CreateICmpSLT(rows.begin, rows.end), [&] {
        if (plan_.chunk.is_all) return multiply_at_once(rows);
        each_part(rows, group_rows_, [&](Range group) { multiply_in_chunks(group); });
      });
    });
  }

 private:
  using Sums = std::vector<Vectors>;  // for each row of a tile, its vectors of columns

  /// Like `each_term` on a range of the innermost level, with several terms in each trip of the
  /// loop. They share the work on its counters and streams.
  void unrolled(Range range, Value* origin, llvm::function_ref<void(Value*, Value*)> body,
                std::optional<int64_t> trips = std::nullopt) {
    const auto trip = [&](Value* first, int terms) {
      for (int offset = 0; offset < terms; ++offset) {
        const auto scope = values_.scope();
        body(plus(first, offset), plus(b_.CreateNSWAdd(origin, first), offset));
      }
    };
    const auto whole_trip = [&](Value* first) {
      advance_streams();
      trip(first, plan_.unrolled);
    };
    if (plan_.unrolled == 1 || is_divided(plan_.terms.back(), plan_.unrolled))
      return count_at_least_once(b_, range.begin, range.end, plan_.unrolled, whole_trip, trips);
    Value* left_over = b_.CreateURem(b_.CreateSub(range.end, range.begin), integer(plan_.unrolled));
    Value* tail = b_.CreateNSWSub(range.end, left_over);
    count(b_, range.begin, tail, plan_.unrolled, whole_trip);
    count(b_, tail, range.end, 1, [&](Value* term) { trip(term, 1); });
  }

  /// One step of a tile. `factor_at` gives the row factor of a row as a vector.
  void accumulate(const Sums& sums, const Vectors& rows, const Vectors& columns,
                  llvm::function_ref<Value*(Value*)> factor_at) {
    for (size_t i = 0; i < rows.size(); ++i) {
      Value* factor = factor_at(rows[i]);
      for (size_t j = 0; j < columns.size(); ++j) {
        Value* before = b_.CreateLoad(vector_, sums[i][j]);
        b_.CreateStore(emit_multiply_add(b_, machine_, factor, columns[j], before), sums[i][j]);
      }
    }
  }

  void add_with_columns_in_lanes(const Sums& sums, const Vectors& rows, Value* column, Packed panel,
                                 Packed strip, Terms run) {
    const int lanes = plan_.tile.lanes;
    const auto add_term = [&](Value* term, Value* number) {
      if (!panel && plan_.form.source == PanelSource::Paged)
        prefetch_panel_row(plus(term, kTermsAhead), column);
      at(plan_.terms.back(), term, [&] {
        Vectors columns = panel ? Vectors() : panel_row(column);
        for (int offset = 0; panel && offset < width_; offset += lanes)
          columns.push_back(load(vector_, address(*panel, number, integer(offset))));
        accumulate(sums, rows, columns, [&](Value* row) {
          return b_.CreateVectorSplat(
              lanes, strip ? load(element_, address(*strip, number, b_.CreateNSWSub(row, rows[0])))
                           : value_at(plan_.row_factor, plan_.rows, row));
        });
      });
    };
    if (plan_.awaited.empty()) {
      return descend(run.depth, run.range, run.origin, count_of(plan_.terms) - 1,
                     [&](Range range, Value* origin) { unrolled(range, origin, add_term); });
    }
    // So many prefetches at once would fill the queue of misses, and stall the tile's own loads.
    const int64_t group = int64_t{plan_.tile.rows} * plan_.unrolled;
    const int64_t each = (plan_.chunk.terms + group - 1) / group * plan_.unrolled;
    each_part(run.range, each, [&](Range part) {
      Value* row = b_.CreateUDiv(plus(part.end, -1), integer(each));
      prefetch_awaited(b_.CreateAdd(rows[0], row), column);
      unrolled(part, integer(0), add_term, each / plan_.unrolled);
    });
  }

  void add_with_terms_in_lanes(const Sums& sums, const Vectors& rows, Value* column, Terms run) {
    const Level& terms = plan_.terms.back();
    const int lanes = plan_.tile.lanes;
    // A masked lane has loaded zero, but a computed factor may have made anything of that.
    const auto masked = [&](Value* factor) {
      Value* mask = tile_.mask(lanes_.tiled);
      return mask == nullptr ? factor
                             : b_.CreateSelect(mask, factor, llvm::Constant::getNullValue(vector_));
    };
    each_term(run, lanes, [&](Value* term, Value* /*number*/) {
      in_lanes(terms, term, lanes, limit_of(terms, lanes), [&] {
        Vectors columns;
        for (int offset = 0; offset < width_; ++offset) {
          Value* index = clamped(plan_.columns, column, offset, width_);
          columns.push_back(masked(value_at(plan_.column_factor, plan_.columns, index)));
        }
        advance_streams();
        accumulate(sums, rows, columns,
                   [&](Value* row) { return masked(value_at(plan_.row_factor, plan_.rows, row)); });
      });
    });
  }

  /// Calls `body` with each accumulator of a tile, and the place of its sum of earlier runs.
  void each_sum(const Sums& sums, llvm::function_ref<void(Value*, Value*)> body) {
    for (int i = 0; i < count_of(sums); ++i) {
      for (int j = 0; j < count_of(sums[i]); ++j)
        body(sums[i][j], address(earlier_runs_, integer(i), integer(j * plan_.tile.lanes)));
    }
  }

  // The accesses are volatile, since the earlier runs must not compete for the registers.
  void in_runs(const Sums& sums, Terms chunk, llvm::function_ref<void(Terms)> add) {
    if (plan_.run.is_all) return add(chunk);
    Value* has_earlier = local(b_, b_.getInt1Ty());
    b_.CreateStore(b_.getFalse(), has_earlier);
    const auto add_run = [&](Terms run) {
      Value* is_later = b_.CreateLoad(b_.getInt1Ty(), has_earlier);
      when(b_, is_later, [&] {
        each_sum(sums, [&](Value* sum, Value* earlier) {
          b_.CreateStore(b_.CreateLoad(vector_, sum), earlier, true);
          b_.CreateStore(llvm::Constant::getNullValue(vector_), sum);
        });
      });
      add(run);
      when(b_, is_later, [&] {
        each_sum(sums, [&](Value* sum, Value* earlier) {
          Value* own = b_.CreateLoad(vector_, sum);
          b_.CreateStore(b_.CreateFAdd(b_.CreateLoad(vector_, earlier, true), own), sum);
        });
      });
      b_.CreateStore(b_.getTrue(), has_earlier);
    };
    const int level = plan_.run.level;
    descend(chunk.depth, chunk.range, chunk.origin, level, [&](Range range, Value* origin) {
      each_part(range, plan_.run.length, [&](Range part) { add_run({level, part, origin}); });
    });
  }

  /// Adds the terms of a chunk for one tile.
  Sums tile_sums(Value* row, Value* column, Packed panel, Packed strip, Range chunk) {
    Sums sums(plan_.tile.rows);
    Vectors rows;
    for (Vectors& of_row : sums) {
      rows.push_back(clamped(plan_.rows, row, count_of(rows), plan_.tile.rows));
      for (int vector = 0; vector < plan_.tile.vectors; ++vector)
        b_.CreateStore(llvm::Constant::getNullValue(vector_),
                       of_row.emplace_back(local(b_, vector_)));
    }
    in_runs(sums, terms_of(chunk), [&](Terms run) {
      plan_.form.has_terms_in_lanes
          ? add_with_terms_in_lanes(sums, rows, column, run)
          : add_with_columns_in_lanes(sums, rows, column, panel, strip, run);
    });
    for (Vectors& of_row : sums) {
      for (Value*& sum : of_row) sum = b_.CreateLoad(vector_, sum);
      if (plan_.form.has_terms_in_lanes) of_row = {sums_of_lanes(b_, of_row)};
    }
    return sums;
  }

  /// Moves a tile's sums to the totals, from their row `first` and their `column` on.
  void keep(const Sums& sums, Value* first, Value* column, bool adds) {
    for (int i = 0; i < count_of(sums); ++i) {
      for (int j = 0; j < count_of(sums[i]); ++j) {
        Value* total =
            address(totals_, plus(first, i), plus(column, int64_t{j} * plan_.tile.lanes));
        Value* sum = sums[i][j];
        store(adds ? b_.CreateFAdd(load(sum->getType(), total), sum) : sum, total);
      }
    }
  }

  void write_totals(Range rows, Range columns) {
    const int vectors = plan_.tile.vectors % 2 == 0 ? 2 : 1;
    write(totals_, rows, columns,
          plan_.form.has_terms_in_lanes ? width_ : vectors * plan_.tile.lanes);
  }

  // A row that the tile repeats is stored again, with the same values.
  void write_registers(const Sums& sums, Value* row, Value* column) {
    for (int i = 0; i < count_of(sums); ++i) {
      at(plan_.rows, clamped(plan_.rows, row, i, count_of(sums)), [&] {
        in_lanes(plan_.columns, column, width_, nullptr, [&] {
          write(sums[i].size() == 1 ? sums[i][0] : llvm::concatenateVectors(b_, sums[i]));
        });
      });
    }
  }

  void multiply_at_once(Range rows) {
    const Range chunk = range_of(plan_.terms[0]);
    each_part(range_of(plan_.columns), group_columns(), [&](Range group) {
      pack_panels(group, chunk);
      each_row_of_tiles(rows, chunk, [&](Range own, Packed strip) {
        prefetch_rows(plus(own.begin, 2 * plan_.tile.rows));
        each_panel(group, [&](Range columns, Packed panel) {
          const Sums sums = tile_sums(own.begin, columns.begin, panel, strip, chunk);
          if (plan_.stores_from_registers) return write_registers(sums, own.begin, columns.begin);
          keep(sums, integer(0), integer(0), false);
          write_totals(own, columns);
        });
      });
    });
  }

  void add_to_totals(Range rows, Range in_progress, Range chunk) {
    each_part(in_progress, group_columns(), [&](Range group) {
      pack_panels(group, chunk);
      each_row_of_tiles(rows, chunk, [&](Range own, Packed strip) {
        each_panel(group, [&](Range columns, Packed panel) {
          keep(tile_sums(own.begin, columns.begin, panel, strip, chunk),
               b_.CreateNSWSub(own.begin, rows.begin),
               b_.CreateNSWSub(columns.begin, in_progress.begin), true);
        });
      });
    });
  }

  void multiply_in_chunks(Range rows) {
    each_part(range_of(plan_.columns), totals_.width, [&](Range columns) {
      Value* touched = plus(b_.CreateSub(rows.end, rows.begin), plan_.tile.rows - 1);
      b_.CreateMemSet(totals_.memory, b_.getInt8(0),
                      b_.CreateMul(least(touched, integer(group_rows_)),
                                   integer(int64_t{totals_.width} * plan_.form.element_bytes)),
                      llvm::Align(kCacheLine));
      each_iteration(std::span(plan_.terms).first(plan_.chunk.level), [&] {
        each_part(range_of(plan_.terms[plan_.chunk.level]), plan_.chunk.length,
                  [&](Range chunk) { add_to_totals(rows, columns, chunk); });
      });
      write_totals(rows, columns);
    });
  }

  llvm::Type* vector_;
  int64_t group_rows_;  // the rows of the totals
  Matrix totals_;
  Matrix earlier_runs_;
};

}  // namespace

void emit_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                  const Machine& machine) {
  if (schedule.skips_zeros) return emit_sparse_product(builder, routine, schedule, machine);
  ProductNest(builder, routine, schedule, machine).emit();
}

}  // namespace serried::cpu
