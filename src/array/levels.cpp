#include "array/levels.h"

#include "array/operators.h"
#include "primitives/algorithms.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried {
namespace {

Value entry(Value vector, const Size& position) {
  return cast(reshape(slice(vector, 0, position, 1), {}), DType::I64);
}

Value given_lengths(const Rows& rows) {
  const Value offsets = cast(rows.given_offsets(), DType::I64);
  return slice(offsets, 0, 1, rows.count()) - slice(offsets, 0, 0, rows.count());
}

/// Broadcasts the values of `x` over the ragged axes that it lacks, so that axis 0 has an entry for
/// each element of `deepest`. If `x` is dense and the same for all rows, axis 0 keeps an extent of
/// 1.
Value spread_like(const Array& x, const Array& deepest) {
  Graph& graph = x.graph();
  const int missing = deepest.depth() - x.depth();
  Value values = x.values;
  while (values.rank() + x.depth() < deepest.rank()) values = unsqueeze(values, 0);
  for (int axis = 1; axis <= missing; ++axis) {
    graph.require_equal(
        values.extent(axis), 1,
        "an axis of size {} meets a ragged one, which broadcasts only with size {}");
  }
  const Shape tail = from_nth(values.shape(), missing + 1);
  const Axes kept = concatenated(Axes(missing, kNoAxis), axes_from(1, count_of(tail)));
  const Size& count = missing > 0 ? deepest.levels[x.depth()].count() : deepest.values.extent(0);
  if (x.depth() == 0 && graph.broadcasts(values.extent(0), count)) {
    return arrange(values, concatenated({kNoAxis}, kept), concatenated({Size(1)}, tail));
  }
  values = arrange(values, concatenated({0}, kept), concatenated({count}, tail));
  for (const Rows& rows : from_nth(deepest.levels, x.depth())) values = spread_rows(values, rows);
  return values;
}

/// Gathers rows one level at a time: the elements of the chosen rows are the positions to gather
/// from the next level.
Array rows_at_positions(const Array& x, Value positions, bool keeps_total) {
  if (x.depth() == 0) return {taken(x.values, positions)};
  const Rows& old = x.levels[0];
  const Rows rows = rows_of(taken(old.lengths(), positions),
                            keeps_total ? std::optional(old.elements()) : std::nullopt,
                            estimate(old.elements(), x.graph().hints));
  const Value elements = spread_rows(taken(old.starts(), positions), rows) + index_in_row(rows);
  return rows_at_positions(x.inner(1), elements, keeps_total).under({rows});
}

void require_same_rows(const Rows& a, const Rows& b) {
  if (a.value() == b.value()) return;
  Graph& graph = a.value().graph();
  graph.require_equal(a.count(), b.count(), "one tensor has {} rows, and the other {}");
  graph.require_equal(a.elements(), b.elements(),
                      "the rows of one tensor hold {} elements, and those of the other {}");
  const Value first = given_lengths(a);
  const Value second = given_lengths(b);
  check(eq(first, second), {"row {} has {} elements in one tensor, and {} in the other",
                            {iota(graph, first.shape(), 0), first, second}});
  graph.equal_partitions.emplace_back(a.value(), b.value());
}

}  // namespace

bool is_plainly_a_count(const Graph& graph, const Size& size) {
  const auto counts = [&](const Size::Atom& atom) {
    if (atom.kind == Size::Atom::Kind::Symbol) return !graph.symbols[atom.symbol].is_signed;
    const bool left = is_plainly_a_count(graph, atom.left);
    const bool right = is_plainly_a_count(graph, atom.right);
    return atom.kind == Size::Atom::Kind::Max ? left || right : left && right;
  };
  return std::ranges::all_of(size.terms(), [&](const Size::Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, counts);
  });
}

int checked_axis(const Array& x, int axis) { return checked_axis(x.graph(), axis, x.rank()); }

int dense_axis(const Array& x, int axis) {
  axis = checked_axis(x, axis);
  if (x.depth() > 0 && axis <= x.depth()) {
    x.graph().reject("needs a dense axis inside the ragged ones, but axis {} {}", axis,
                     axis == 0 ? "is outside them" : "is ragged");
  }
  return axis - x.depth();
}

int ragged_axis(const Array& x, int axis) {
  axis = checked_axis(x, axis);
  if (axis == 0 || axis > x.depth())
    x.graph().reject("needs a ragged axis, but axis {} is dense", axis);
  return axis;
}

void require_same_levels(const Array& a, const Array& b, int depth) {
  for (int level = 0; level < depth; ++level) require_same_rows(a.levels[level], b.levels[level]);
}

Value conformed(const Array& x, const Array& like) {
  Graph& graph = x.graph();
  if (x.rank() != like.rank() || x.depth() != like.depth()) {
    graph.reject("needs rank {} with {} ragged axes, but got rank {} with {}", like.rank(),
                 like.depth(), x.rank(), x.depth());
  }
  require_same_levels(like, x, x.depth());
  for (int axis = 0; axis < x.values.rank(); ++axis) {
    graph.require_equal(x.values.extent(axis), like.values.extent(axis),
                        "an axis has size {}, but must have {}");
  }
  return expand(x.values, like.values.shape());
}

Arrays broadcast_levels(Arrays operands) {
  const Array deepest = std::ranges::max(operands, {}, &Array::depth);
  if (deepest.depth() == 0) return operands;
  for (Array& x : operands) {
    if (x.rank() > deepest.rank() || (x.depth() > 0 && x.rank() < deepest.rank())) {
      x.graph().reject(
          "ranks {} and {} do not broadcast, as a ragged tensor cannot gain leading axes; add "
          "trailing ones with [..., None]",
          deepest.rank(), x.rank());
    }
    require_same_levels(deepest, x, x.depth());
    // A dense operand that reaches only the trailing dense axes already broadcasts correctly.
    if (x.rank() >= deepest.values.rank()) x.values = spread_like(x, deepest);
    x.levels = deepest.levels;
  }
  return operands;
}

Rows merged(const Rows& outer, const Rows& inner) {
  return Rows::spanning(taken(inner.offsets(), outer.offsets()), inner.elements());
}

Array take_rows(const Array& x, Value positions) { return rows_at_positions(x, positions, false); }

Array reorder_rows(const Array& x, Value positions) {
  return rows_at_positions(x, positions, true);
}

Array slice_rows(const Array& x, const Size& start, const Size& length) {
  if (x.depth() == 0) return {slice(x.values, 0, start, length)};
  return rows_between(x, slice(x.levels[0].given_offsets(), 0, start, length + 1));
}

Array rows_between(const Array& x, Value offsets) {
  return spanned_by(offsets, x.inner(1), entry(x.levels[0].given_offsets(), 0));
}

Array spanned_by(Value offsets, const Array& x, Value origin) {
  // The sizes are clamped rather than checked, so that bad offsets are reported by the partition's
  // own checks, with a better message.
  const auto bounded = [&](Value count) {
    return measured(minimum(maximum(count, 0), x.length()), estimate(x.length(), x.graph().hints),
                    x.length());
  };
  const Size start = bounded(entry(offsets, 0) - origin);
  const Size count = bounded(entry(offsets, offsets.extent(0) - 1) - entry(offsets, 0));
  return slice_rows(x, start, count).under({Rows::spanning(offsets, count)});
}

Array flip(const Array& x, int axis) {
  Graph& graph = x.graph();
  if (x.rank() == 0) return x;
  if (axis > x.depth()) return x.with(dense(graph, "flip", x.values, axis - x.depth()));
  if (axis == 0) return reorder_rows(x, (x.length() - 1) - iota(graph, {x.length()}, 0));
  const Rows& rows = x.levels[axis - 1];
  const Value mirrored = spread_rows(rows.starts() + rows.lengths() - 1, rows) - index_in_row(rows);
  return reorder_rows(x.inner(axis), mirrored).under(first_n(x.levels, axis));
}

}  // namespace serried
