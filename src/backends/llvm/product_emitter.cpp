#include "backends/llvm/product_emitter.h"

#include "backends/llvm/arithmetic.h"
#include "backends/llvm/shuffles.h"

namespace serried::cpu {

using llvm::Value;

ProductEmitter::ProductEmitter(Builder& builder, Routine& routine, const ProductSchedule& plan,
                               const Machine& machine)
    : b_(builder),
      exprs_(routine.exprs),
      stage_(routine.stage),
      plan_(plan),
      machine_(machine),
      element_(memory_type(builder, plan.sum->dtype)),
      tile_(builder),
      values_(builder, routine.exprs, routine.stage, lanes_, tile_) {}

Value* ProductEmitter::plus(Value* base, int64_t offset) {
  return offset == 0 ? base : b_.CreateNSWAdd(base, integer(offset));
}

Value* ProductEmitter::least(Value* a, Value* b) {
  return b_.CreateSelect(b_.CreateICmpSLT(a, b), a, b);
}

Value* ProductEmitter::stack_array(llvm::Type* element, int64_t count) {
  llvm::AllocaInst* memory = local(b_, llvm::ArrayType::get(element, count));
  memory->setAlignment(llvm::Align(kCacheLine));
  return memory;
}

Value* ProductEmitter::address(Matrix matrix, Value* row, Value* column) {
  return b_.CreateGEP(element_, matrix.memory,
                      b_.CreateNSWAdd(b_.CreateNSWMul(row, integer(matrix.width)), column));
}

Value* ProductEmitter::load(llvm::Type* type, Value* pointer) {
  return b_.CreateAlignedLoad(type, pointer, llvm::Align(1));
}

void ProductEmitter::store(Value* value, Value* pointer) {
  b_.CreateAlignedStore(value, pointer, llvm::Align(1));
}

ProductEmitter::Range ProductEmitter::range_of(const Level& level) {
  Value* begin = values_.value(level.begin);
  return {begin, values_.value(level.end)};
}

bool ProductEmitter::is_divided(const Level& level, int64_t step) {
  const auto extent = known_extent(level);
  return extent && *extent % step == 0;
}

Value* ProductEmitter::limit_of(const Level& level, int64_t step) {
  return is_divided(level, step) ? nullptr : values_.value(level.end);
}

Value* ProductEmitter::clamped(const Level& level, Value* first, int offset, int count) {
  Value* index = plus(first, offset);
  if (offset == 0 || is_divided(level, count)) return index;
  return least(index, plus(values_.value(level.end), -1));
}

void ProductEmitter::each_iteration(std::span<const Level> levels, Body body) {
  if (levels.empty()) return body();
  const Range range = range_of(levels[0]);
  count(b_, range.begin, range.end, 1, [&](Value* index) {
    at(levels[0], index, [&] { each_iteration(levels.subspan(1), body); });
  });
}

void ProductEmitter::each_part(Range whole, int64_t step, llvm::function_ref<void(Range)> body) {
  count(b_, whole.begin, whole.end, step, [&](Value* first) {
    const auto scope = values_.scope();
    body({first, least(plus(first, step), whole.end)});
  });
}

void ProductEmitter::at(const Level& level, Value* index, Body body) {
  const auto scope = values_.scope();
  values_.define(exprs_.variable(level.variable), index);
  body();
}

void ProductEmitter::in_lanes(const Level& level, Value* start, int lanes, Value* end, Body body) {
  if (lanes == 1) return at(level, start, body);
  Value* left = end == nullptr ? integer(lanes) : least(b_.CreateSub(end, start), integer(lanes));
  tile_.axes = {{level.variable, lanes, start,
                 left == integer(lanes) ? nullptr : b_.CreateTrunc(left, b_.getInt32Ty())}};
  lanes_.tiled = bit_of(level.variable);
  at(level, tile_.iota(level.variable), body);
  tile_.axes.clear();
  lanes_.tiled = 0;
}

Value* ProductEmitter::value_at(Expr expr, const Level& level, Value* index) {
  Value* result = nullptr;
  at(level, index, [&] { result = values_.value(expr, lanes_.tiled); });
  return result;
}

void ProductEmitter::transpose_square(Expr factor, Value* term, const Level& across, Value* first,
                                      int step, int lanes, Matrix into, Value* row, Value* column) {
  const Level& terms = plan_.terms.back();
  if (!is_divided(across, step)) first = least(first, plus(values_.value(across.end), -1));
  Vectors square;
  in_lanes(terms, term, lanes, limit_of(terms, lanes), [&] {
    for (int lane = 0; lane < lanes; ++lane)
      square.push_back(value_at(factor, across, clamped(across, first, lane, step)));
  });
  transpose(b_, square);
  for (int lane = 0; lane < lanes; ++lane)
    store(square[lane], address(into, plus(row, lane), column));
}

void ProductEmitter::write(Value* sums) {
  values_.define(plan_.sum, sums);
  // LLVM cannot move a load above a store that may alias it, so all values come first.
  for (const Store& result : stage_.stores) values_.value(result.value);
  for (const Store& result : stage_.stores) values_.store(result);
}

void ProductEmitter::write(Matrix totals, Range rows, Range columns, int lanes) {
  const auto write_row = [&](Value* row) {
    const auto write_lanes = [&](Value* column, int count, Value* end) {
      Value* total =
          address(totals, b_.CreateNSWSub(row, rows.begin), b_.CreateNSWSub(column, columns.begin));
      in_lanes(plan_.columns, column, count, end,
               [&] { write(load(tile_.type(element_, lanes_.tiled), total)); });
    };
    if (is_divided(plan_.columns, totals.width)) {
      return count(b_, integer(0), integer(totals.width), lanes, [&](Value* offset) {
        write_lanes(b_.CreateNSWAdd(columns.begin, offset), lanes, nullptr);
      });
    }
    Value* left_over = b_.CreateURem(b_.CreateSub(columns.end, columns.begin), integer(lanes));
    Value* tail = b_.CreateSub(columns.end, left_over);
    count(b_, columns.begin, tail, lanes,
          [&](Value* column) { write_lanes(column, lanes, nullptr); });
    if (is_divided(plan_.columns, lanes)) return;
    // Masked stores are slow, so a tail of known length gets a narrower vector instead.
    const auto extent = known_extent(plan_.columns);
    when(b_, b_.CreateICmpSLT(tail, columns.end), [&] {
      write_lanes(tail, extent ? static_cast<int>(*extent % lanes) : lanes,
                  extent ? nullptr : columns.end);
    });
  };
  count_at_least_once(
      b_, rows.begin, rows.end, 1,
      [&](Value* row) { at(plan_.rows, row, [&] { write_row(row); }); }, plan_.tile.rows);
}

}  // namespace serried::cpu
