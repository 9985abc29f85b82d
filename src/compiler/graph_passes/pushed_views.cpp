#include "compiler/graph_passes/pushed_views.h"

#include "core/scoped_assignment.h"
#include "cost/model.h"
#include "primitives/arithmetic.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/views.h"

namespace serried {
namespace {

Shape without_units(Shape shape) {
  std::erase(shape, Size(1));
  return shape;
}

/// Splits the axes of `shape` wherever an axis of `other` ends, if that is possible. The two have
/// as many elements.
std::optional<Factoring> refined(const Shape& shape, Shape other) {
  other = without_units(other);
  Factoring factoring(shape.size());
  for (int axis = count_of(shape) - 1; axis >= 0; --axis) {
    for (Size left = shape[axis]; left != 1;) {
      if (other.empty()) return std::nullopt;
      const Size factor = divides(other.back(), left) ? other.back() : left;
      if (!divides(factor, other.back())) return std::nullopt;
      factoring[axis].insert(factoring[axis].begin(), factor);
      left = floor_div(left, factor);
      other.back() = floor_div(other.back(), factor);
      if (other.back() == 1) other.pop_back();
    }
  }
  return other.empty() ? std::optional(factoring) : std::nullopt;
}

Factoring unsplit(const Shape& shape) {
  return map_each(shape, [](const Size& extent) { return without_units({extent}); });
}

bool splits_any(const Factoring& factoring) {
  return std::ranges::any_of(factoring, [](const Shape& factors) { return factors.size() > 1; });
}

/// The place of the first factor of an axis among all factors.
int first_factor(const Factoring& factoring, int axis) {
  return count_of(all_factors(first_n(factoring, axis)));
}

Factoring merged_axes_of(Value x, int depth) {
  Factoring own = unsplit(x.shape());
  if (depth == 0) return own;
  if (x.is(kMap)) return merged_axes(x->operands, depth - 1);
  if (x.is(kReshape))
    return refined(x.shape(), all_factors(merged_axes_of(x.operand(0), depth - 1))).value_or(own);
  if (x.is(kArrange)) {
    const Factoring of_core = merged_axes_of(x.operand(0), depth - 1);
    const Axes& axes = x->get(attr::kAxes);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] != kNoAxis && product(of_core[axis]) == x.extent(axes[axis]))
        own[axes[axis]] = of_core[axis];
    }
  }
  return own;
}

/// The rows that `gather` picks, from another table.
Value gathered_from(Value table, Value gather) {
  const Shape domain = with_replaced(table.shape(), 0, gather.extent(0));
  const auto spread = [&](int operand) {
    return arrange(restricted(gather.operand(operand), {0}), {0}, domain);
  };
  const Placement placement{
      domain, concatenated({kNoAxis}, axes_from(1, table.rank() - 1)), {spread(2)}};
  return gather_where(spread(1), table, placement, gather->get(attr::kDistinct));
}

Value split_arrangement(Value x, const Factoring& factoring, int depth) {
  Shape shape;
  Axes axes;
  for (const int axis : x->get(attr::kAxes)) {
    if (axis == kNoAxis) continue;
    shape = concatenated(shape, factoring[axis]);
    axes = concatenated(axes, axes_from(first_factor(factoring, axis), count_of(factoring[axis])));
  }
  return arrange(pushed_reshape(x.operand(0), shape, depth - 1), axes, all_factors(factoring));
}

/// The pieces are split along the joined axis too, if each holds whole entries of its first factor.
std::optional<Value> split_concat(Value x, const Factoring& factoring, int depth) {
  const int axis = x->get(attr::kAxis);
  if (factoring[axis].empty() || x->operands.size() > effort::kMostViewedPieces)
    return std::nullopt;
  const Size entry = product(from_nth(factoring[axis], 1));
  const int place = first_factor(factoring, axis);
  Values pieces;
  for (const Value piece : x->operands) {
    if (!divides(entry, piece.extent(axis))) return std::nullopt;
    const Shape shape =
        with_replaced(all_factors(factoring), place, floor_div(piece.extent(axis), entry));
    pieces.push_back(pushed_reshape(piece, shape, depth - 1));
  }
  return concat(pieces, place);
}

bool hides_merge(Value x, int depth) {
  if (depth == 0) return false;
  const auto in_piece = [&](Value piece) { return hides_merge(piece, depth - 1); };
  if (x.is(kConcat)) return std::ranges::any_of(x->operands, in_piece);
  return splits_any(merged_axes_of(x, depth));
}

/// `x` with each axis split into its factors, if that can be done to its operands.
std::optional<Value> split(Value x, const Factoring& factoring, int depth) {
  const ScopedAssignment origin(x.graph().origin, x->origin);
  const Shape shape = all_factors(factoring);
  if (x.is(kArrange)) return split_arrangement(x, factoring, depth);
  if (gathers_rows(x) && factoring[0].size() == 1) {
    const Value table = x.operand(0);
    return gathered_from(pushed_reshape(table, with_replaced(shape, 0, table.extent(0)), depth - 1),
                         x);
  }
  if (!hides_merge(x, depth)) return std::nullopt;
  if (x.is(kConcat)) return split_concat(x, factoring, depth);
  if (!x.is(kMap)) return std::nullopt;
  return remapped(x, map_each(x->operands, [&](Value operand) {
                    return pushed_reshape(operand, shape, depth - 1);
                  }));
}

/// The pieces of a concatenation that lie in a range, each cut to it.
Value pieces_within(Value x, int64_t start, int64_t length, int depth) {
  const int axis = x->get(attr::kAxis);
  Values kept;
  for (const Value piece : x->operands) {
    const int64_t own = piece.extent(axis).as_constant().value();
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t end = std::min(start + length, own);
    if (first < end) kept.push_back(pushed_slice(piece, axis, first, end - first, depth - 1));
    start -= own;
  }
  return concat(kept, axis);
}

bool lies_on_cuts(const std::vector<int64_t>& lengths, int64_t start, int64_t length) {
  std::vector<int64_t> cuts{0};
  for (const int64_t own : lengths) {
    if (cuts.back() <= start && start + length <= cuts.back() + own) return true;
    cuts.push_back(cuts.back() + own);
  }
  return contains(cuts, start) && contains(cuts, start + length);
}

}  // namespace

Shape all_factors(const Factoring& factoring) {
  Shape shape;
  for (const Shape& factors : factoring) shape = concatenated(shape, factors);
  return shape;
}

Factoring merged_axes(const Values& values, int depth) {
  Factoring all = unsplit(values[0].shape());
  for (const Value value : values) {
    const Factoring own = merged_axes_of(value, depth);
    for (size_t axis = 0; axis < all.size(); ++axis) {
      if (own[axis].size() < 2) continue;
      if (const auto both = refined(all[axis], own[axis])) all[axis] = all_factors(*both);
    }
  }
  return all;
}

std::vector<int64_t> joined_lengths(Value x, int axis, int depth) {
  std::vector<int64_t> lengths;
  if (x.is(kMap) && depth > 0) {
    for (const Value operand : x->operands) {
      if (lengths.empty()) lengths = joined_lengths(operand, axis, depth - 1);
    }
  } else if (x.is(kConcat) && x->get(attr::kAxis) == axis &&
             x->operands.size() <= effort::kMostViewedPieces) {
    for (const Value piece : x->operands) {
      const auto length = piece.extent(axis).as_constant();
      if (!length) return {};
      const auto inner = depth > 0 ? joined_lengths(piece, axis, depth - 1) : decltype(lengths)();
      lengths = concatenated(lengths, inner.empty() ? std::vector{*length} : inner);
    }
  }
  return lengths;
}

Value pushed_reshape(Value x, const Shape& shape, int depth) {
  while (keeps_element_order(x)) x = x.operand(0);
  const std::optional<Factoring> factoring = depth > 0 ? refined(x.shape(), shape) : std::nullopt;
  const bool splits = factoring && splits_any(*factoring);
  return reshape(splits ? split(x, *factoring, depth).value_or(x) : x, shape);
}

Value pushed_slice(Value x, int axis, int64_t start, int64_t length, int depth) {
  if (depth <= 0 || length == 0 || x.extent(axis) == length) return slice(x, axis, start, length);
  const auto of_operand = [&](Value operand) {
    return pushed_slice(operand, axis, start, length, depth - 1);
  };
  if (x.is(kArrange) && as_arranged(x).varies_along(axis)) {
    const auto [core, axes] = as_arranged(x);
    return arrange(pushed_slice(core, place_of(axis, axes), start, length, depth - 1), axes,
                   with_replaced(x.shape(), axis, length));
  }
  // Narrow columns are best gathered together.
  if (gathers_rows(x) && axis > 0 && is_wide(static_cast<double>(length))) {
    const ScopedAssignment origin(x.graph().origin, x->origin);
    return gathered_from(of_operand(x.operand(0)), x);
  }
  const std::vector<int64_t> lengths = joined_lengths(x, axis, depth);
  if (!lies_on_cuts(lengths, start, length)) return slice(x, axis, start, length);
  const ScopedAssignment origin(x.graph().origin, x->origin);
  return x.is(kConcat) ? pieces_within(x, start, length, depth)
                       : remapped(x, map_each(x->operands, of_operand));
}

}  // namespace serried
