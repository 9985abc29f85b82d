#include "ops/span.h"

#include "ops/creation.h"
#include "ops/reductions.h"
#include "ops/segments.h"
#include "ops/views.h"

namespace serried {
namespace {

using enum ScalarOp;

constexpr double kBeyondCache = 1 << 18;  // values

Axes checked_axes(Value x, const Over& over) {
  if (!over.axes) return axes_from(0, x.rank());
  Axes axes = map_each(*over.axes, [&](int axis) { return checked_axis(x, axis); });
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) x.graph().reject("an axis is named twice");
  return (axes.empty() && !over.rows) || x.rank() == 0 ? axes_from(0, x.rank()) : axes;
}

Value others_along(Value x, Course course) {
  course.exclusive = true;
  const Value before = scan(x, Mul, course);
  course.reverse = true;
  return before * scan(x, Mul, course);
}

}  // namespace

Span::Span(Value x, const Over& over)
    : graph_(x.graph()), shape_(x.shape()), axes_(checked_axes(x, over)), rows_(over.rows) {}

Value Span::total(Value x, ScalarOp op) const {
  const Value dense = wide_reduce(x, op, axes_, true);
  return rows_ ? reduce_rows(dense, *rows_, op) : dense;
}

Value Span::spread(Value total) const { return rows_ ? spread_rows(total, *rows_) : total; }

Value Span::finished(Value total, bool keep_axes) const {
  return keep_axes ? total : restricted(total, other_axes(axes_, total.rank()));
}

Operand Span::count() const {
  const Size dense = product(picked(shape_, axes_));
  if (!rows_) return dense;
  return arrange(rows_->lengths(), {0}, with_replaced(Shape(shape_.size(), 1), 0, rows_->count())) *
         dense;
}

Value Span::positions() const {
  Value positions =
      rows_ ? arrange(places_in(*rows_), {0}, shape_) : zeros(graph_, shape_, DType::I64);
  for (const int axis : axes_) positions = positions * shape_[axis] + iota(graph_, shape_, axis);
  return positions;
}

void Span::require_elements() const {
  for (const int axis : axes_)
    graph_.require_at_most(1, shape_[axis], "needs at least {} element on an axis, not {}");
}

Course Span::course() const {
  if (count_of(axes_) > (rows_ ? 0 : 1)) graph_.reject("runs along one axis, not several");
  return {axes_.empty() ? 0 : axes_[0], rows_};
}

std::optional<Value> Span::sample(Value x, int parts) const {
  // Along a later axis, a block is read again while it is in cache.
  if (rows_ || !contains(axes_, 0) || estimate(shape_, graph_.hints) < kBeyondCache) return {};
  // A slice of a selection would need it compacted.
  std::set<SymbolId> symbols;
  shape_[0].collect_symbols(symbols);
  if (std::ranges::any_of(symbols,
                          [&](SymbolId id) { return graph_.symbols[id].most.has_value(); }))
    return {};
  // The middle, which is near the mean even if the values are sorted or have a trend.
  const Size length = floor_div(shape_[0] + (parts - 1), parts);
  return slice(x, 0, floor_div(shape_[0] - length, 2), length);
}

Value Span::product_of_others(Value x) const {
  Value others = constant(graph_, Scalar::of_integer(1, x.dtype()));
  for (const int axis : axes_) {
    others = others * others_along(x, {axis});
    x = wide_reduce(x, Mul, {axis}, true);
  }
  return rows_ ? others * others_along(x, {0, rows_}) : others;
}

Value Span::derivative(ScalarOp op, Value x, Value total, Value cotangent) const {
  if (op == Add) return spread(cotangent);
  if (op == Mul) {
    const Value each = spread(cotangent) * product_of_others(x);
    return rows_ ? where(arrange(rows_->covered(), {0}, shape_), each, 0) : each;
  }
  const Value wins = attains(x, spread(total));
  const Value winners = this->total(cast(wins, DType::I32), Add);
  return where(wins, spread(cotangent / maximum(winners, 1)), 0);
}

}  // namespace serried
