#pragma once

#include "backends/llvm/control_flow.h"
#include "backends/llvm/expressions.h"
#include "backends/llvm/product_schedule.h"

namespace serried::cpu {

/// What the loop nests of dense and of sparse products share: loops that bind a level's variable
/// to a scalar or to lanes, matrices on the stack, and the stage's stores.
class ProductEmitter {
 public:
  using Value = llvm::Value;
  using Vectors = std::vector<Value*>;

  /// Some iterations of one level.
  struct Range {
    Value* begin;
    Value* end;
  };

  /// A row-major matrix of the product's dtype.
  struct Matrix {
    Value* memory;
    int width;
  };

  ProductEmitter(Builder& builder, Routine& routine, const ProductSchedule& plan,
                 const Machine& machine);

 protected:
  Value* integer(int64_t value) { return b_.getInt64(value); }
  Value* plus(Value* base, int64_t offset);
  Value* least(Value* a, Value* b);

  Value* stack_array(llvm::Type* element, int64_t count);
  Matrix stack_matrix(int64_t rows, int width) {
    return {stack_array(element_, rows * width), width};
  }
  Value* address(Matrix matrix, Value* row, Value* column);
  Value* load(llvm::Type* type, Value* pointer);
  void store(Value* value, Value* pointer);

  Range range_of(const Level& level);
  /// Whether tiles of this many iterations never pass the end of the level.
  static bool is_divided(const Level& level, int64_t step);
  /// Where the lanes of tiles that start `step` apart must stop, or null if none passes the end.
  Value* limit_of(const Level& level, int64_t step);
  /// The index `first + offset` in a tile of `count`, or the last one if that is past the end.
  Value* clamped(const Level& level, Value* first, int offset, int count);

  void each_iteration(std::span<const Level> levels, Body body);
  /// Cuts a range into parts of `step` iterations, of which the last may be shorter.
  void each_part(Range whole, int64_t step, llvm::function_ref<void(Range)> body);
  /// Emits `body` with the level's variable at one value.
  void at(const Level& level, Value* index, Body body);
  /// Emits `body` with `lanes` values of the level's variable. If `end` is given, the lanes from
  /// there on are masked. The first lane must be in range.
  void in_lanes(const Level& level, Value* start, int lanes, Value* end, Body body);
  /// The expression at one value of a level, in the lanes that another level may have.
  Value* value_at(Expr expr, const Level& level, Value* index);

  /// Loads a square of a factor, and stores it transposed at `row` and `column` of `into`. The
  /// square runs from `term` along the last level of terms, and from `first` along `across`, which
  /// is cut into tiles of `step`.
  void transpose_square(Expr factor, Value* term, const Level& across, Value* first, int step,
                        int lanes, Matrix into, Value* row, Value* column);

  /// Evaluates the stage's stores for the sums of the current row and lanes of columns.
  void write(Value* sums);
  /// Does so for a matrix of totals, `lanes` columns at a time.
  void write(Matrix totals, Range rows, Range columns, int lanes);

  Builder& b_;
  ExprPool& exprs_;
  const Stage& stage_;
  const ProductSchedule& plan_;
  const Machine& machine_;
  llvm::Type* element_;
  Schedule lanes_;  // tells `values_` which variable has lanes at the insertion point
  Tile tile_;
  Expressions values_;
};

}  // namespace serried::cpu
