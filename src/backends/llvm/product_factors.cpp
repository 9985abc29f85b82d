#include "backends/llvm/product_factors.h"

#include <bit>

#include "core/algorithm.h"

namespace serried::cpu {

using llvm::Value;

ProductFactors::ProductFactors(Builder& builder, Routine& routine, const ProductSchedule& plan,
                               const Machine& machine)
    : ProductEmitter(builder, routine, plan, machine),
      width_(plan.panel_width()),
      // Transposing writes whole squares, and so may pass the end of a panel.
      panel_rows_(plan.chunk.terms + plan.tile.lanes) {
  if (plan.tile.packs) panels_ = stack_matrix(plan.panels_at_once * panel_rows_, width_);
  if (plan.packed_row_tiles > 0) {
    const auto lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(plan.tile.rows)));
    strips_ = stack_matrix(plan.packed_row_tiles * panel_rows_, lanes);
  }
}

void ProductFactors::descend(int depth, Range range, Value* origin, int last, Run body) {
  if (depth == last) return body(range, origin);
  count_at_least_once(b_, range.begin, range.end, 1, [&](Value* index) {
    at(plan_.terms[depth], index, [&] {
      const Range inner = range_of(plan_.terms[depth + 1]);
      descend(depth + 1, inner, b_.CreateNSWMul(b_.CreateNSWAdd(origin, index), inner.end), last,
              body);
    });
  });
}

ProductFactors::Terms ProductFactors::terms_of(Range chunk) {
  return {plan_.chunk.level, chunk, b_.CreateNeg(chunk.begin)};
}

void ProductFactors::each_term(Terms terms, int step,
                               llvm::function_ref<void(Value*, Value*)> body) {
  descend(terms.depth, terms.range, terms.origin, count_of(plan_.terms) - 1,
          [&](Range range, Value* origin) {
            count_at_least_once(b_, range.begin, range.end, step, [&](Value* index) {
              const auto scope = values_.scope();
              body(index, b_.CreateNSWAdd(origin, index));
            });
          });
}

ProductFactors::Vectors ProductFactors::panel_row(Value* column) {
  Vectors row;
  for (int offset = 0; offset < width_; offset += plan_.tile.lanes) {
    Value* first = clamped(plan_.columns, column, offset, width_);
    in_lanes(plan_.columns, first, plan_.tile.lanes, limit_of(plan_.columns, width_),
             [&] { row.push_back(values_.value(plan_.column_factor, lanes_.tiled)); });
  }
  return row;
}

void ProductFactors::pack(Matrix panel, Value* column, Range chunk) {
  const int lanes = plan_.tile.lanes;
  if (plan_.form.source != PanelSource::Transposed) {
    return each_term(terms_of(chunk), 1, [&](Value* term, Value* number) {
      at(plan_.terms.back(), term, [&] {
        int offset = -lanes;
        for (Value* vector : panel_row(column))
          store(vector, address(panel, number, integer(offset += lanes)));
      });
    });
  }
  count(b_, integer(0), integer(width_), lanes, [&](Value* offset) {
    each_term(terms_of(chunk), lanes, [&](Value* term, Value* number) {
      transpose_square(plan_.column_factor, term, plan_.columns, b_.CreateNSWAdd(column, offset),
                       width_, lanes, panel, number, offset);
    });
  });
}

ProductFactors::Matrix ProductFactors::part_of(Matrix stack, Value* number) {
  return {address(stack, b_.CreateMul(number, integer(panel_rows_)), integer(0)), stack.width};
}

void ProductFactors::pack_rows(Range rows, Range chunk) {
  const auto copy = [&](Value* term, Value* number, Value* row, Value* place, Value* limit) {
    at(plan_.terms[0], term, [&] {
      in_lanes(plan_.rows, row, strips_->width, limit, [&] {
        store(values_.value(plan_.row_factor, lanes_.tiled),
              address(part_of(*strips_, place), number, integer(0)));
      });
    });
  };
  const int64_t last = (plan_.packed_row_tiles - 1) * plan_.tile.rows;
  Value* end = values_.value(plan_.rows.end);
  Value* is_whole = b_.CreateICmpSLE(plus(rows.begin, last + strips_->width), end);
  when(b_, is_whole, [&] {
    each_term(terms_of(chunk), 1, [&](Value* term, Value* number) {
      for (int64_t place = 0; place < plan_.packed_row_tiles; ++place)
        copy(term, number, plus(rows.begin, place * plan_.tile.rows), integer(place), nullptr);
    });
  });
  when(b_, b_.CreateNot(is_whole), [&] {
    each_term(terms_of(chunk), 1, [&](Value* term, Value* number) {
      each_part(rows, plan_.tile.rows,
                [&](Range own) { copy(term, number, own.begin, tiles_between(rows, own), end); });
    });
  });
}

Value* ProductFactors::tiles_between(Range first, Range later) {
  return b_.CreateUDiv(b_.CreateSub(later.begin, first.begin), integer(plan_.tile.rows));
}

void ProductFactors::each_row_of_tiles(Range rows, Range chunk, Visit body) {
  if (!strips_)
    return each_part(rows, plan_.tile.rows, [&](Range own) { body(own, std::nullopt); });
  each_part(rows, plan_.packed_row_tiles * plan_.tile.rows, [&](Range packed) {
    pack_rows(packed, chunk);
    each_part(packed, plan_.tile.rows,
              [&](Range own) { body(own, part_of(*strips_, tiles_between(packed, own))); });
  });
}

void ProductFactors::start_streams() {
  if (stage_.upcoming.empty()) return;
  Value* steps = integer(1);
  for (const Level& level : stage_.levels) {
    const int64_t each = plan_.step_along(level);
    const Range range = range_of(level);
    Value* extent = b_.CreateSub(range.end, range.begin);
    steps = b_.CreateMul(steps, b_.CreateUDiv(plus(extent, each - 1), integer(each)));
  }
  steps = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, steps, integer(1));
  steps = b_.CreateUDiv(plus(steps, plan_.unrolled - 1), integer(plan_.unrolled));
  const Level shared = std::ranges::min(stage_.levels, {}, &Level::variable);
  for (const Expr row : stage_.upcoming) {
    const int64_t most = plan_.streamed_bytes[streams_.size()];
    const auto address_at = [&](Expr index) {
      Value* offset = value_at(row->operands[0], shared, values_.value(index));
      return values_.address(row->id, row->dtype, offset);
    };
    Value* first = address_at(shared.begin);
    Value* bytes = b_.CreatePtrDiff(b_.getInt8Ty(), address_at(shared.end), first);
    Value* stride = b_.CreateBinaryIntrinsic(
        llvm::Intrinsic::umin, b_.CreateUDiv(b_.CreateAdd(bytes, plus(steps, -1)), steps),
        integer(most));
    streams_.push_back({local(b_, b_.getPtrTy()), stride, most});
    b_.CreateStore(first, streams_.back().cursor);
  }
}

void ProductFactors::advance_streams() {
  for (const auto& [cursor, stride, most] : streams_) {
    Value* next = b_.CreateLoad(b_.getPtrTy(), cursor);
    emit_prefetch(b_, next, 0, most, Cache::Second);
    b_.CreateStore(b_.CreateGEP(b_.getInt8Ty(), next, stride), cursor);
  }
}

// The next tile's rows may be gathered, and even in order they are too many streams for the
// hardware to follow.
void ProductFactors::prefetch_rows(Value* first) {
  if (plan_.prefetched_bytes == 0) return;
  const Expr factor = plan_.row_factor;
  Value* end = least(plus(first, plan_.tile.rows), values_.value(plan_.rows.end));
  count(b_, first, end, 1, [&](Value* row) {
    at(plan_.rows, row, [&] {
      at(plan_.terms[0], integer(0), [&] {
        values_.prefetch({factor->id, factor->dtype, factor->operands[0], plan_.prefetched_bytes});
      });
    });
  });
}

void ProductFactors::prefetch_panel_row(Value* term, Value* column) {
  const Expr factor = plan_.column_factor;
  at(plan_.terms.back(), term, [&] {
    at(plan_.columns, column, [&] {
      values_.prefetch({factor->id, factor->dtype, factor->operands[0],
                        int64_t{width_} * plan_.form.element_bytes});
    });
  });
}

void ProductFactors::prefetch_awaited(Value* row, Value* column) {
  at(plan_.rows, least(row, plus(values_.value(plan_.rows.end), -1)), [&] {
    at(plan_.columns, column, [&] {
      for (const Stage::Access& access : plan_.awaited) {
        values_.prefetch(
            {access.buffer, access.dtype, access.offset, int64_t{width_} * bytes_of(access.dtype)});
      }
    });
  });
}

void ProductFactors::each_panel(Range group, Visit body) {
  if (plan_.panels_at_once == 1) return body(group, panels_);
  each_part(group, width_, [&](Range columns) {
    if (!panels_) return body(columns, std::nullopt);
    Value* number = b_.CreateUDiv(b_.CreateSub(columns.begin, group.begin), integer(width_));
    body(columns, part_of(*panels_, number));
  });
}

void ProductFactors::pack_panels(Range group, Range chunk) {
  if (panels_)
    each_panel(group, [&](Range columns, Packed panel) { pack(*panel, columns.begin, chunk); });
}

}  // namespace serried::cpu
