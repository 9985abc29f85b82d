#include "primitives/padding.h"

#include <cmath>
#include <ranges>

#include "operators/registry.h"
#include "primitives/algorithms.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// One partition for each vector of offsets. The elements of each are the rows of the next.
std::vector<Rows> nested_rows(const Values& offsets, const Size& elements) {
  std::vector<Rows> levels;
  for (const Value level : std::views::reverse(offsets)) {
    levels.insert(levels.begin(),
                  Rows::from_offsets(level, levels.empty() ? elements : levels[0].count()));
  }
  return levels;
}

/// Converts the padding value to `dtype`. For integers, an infinity becomes the highest or lowest
/// value of the dtype, so that it still works as the padding for a minimum or a maximum.
Value padding_as(Graph& graph, const Operand& padding, DType dtype) {
  const Value plain = padding.as(graph, dtype);
  if (!is_integer(dtype) || !is_float(padding.dtype())) return plain;
  const Value real = padding.as(graph, graph.widest_float);
  return where(eq(real, HUGE_VAL), constant(graph, Scalar::highest(dtype)),
               where(eq(real, -HUGE_VAL), constant(graph, Scalar::lowest(dtype)), plain));
}

Value jagged_to_padded(Value values, const Values& offsets, const Shape& widths,
                       const Operand& padding) {
  Graph& graph = values.graph();
  if (values.rank() == 0) graph.reject("the values need an axis of elements");
  if (offsets.empty() || offsets.size() != widths.size()) {
    graph.reject("needs offsets and a length for each jagged level, but has {} and {}",
                 offsets.size(), widths.size());
  }
  for (const Size& width : widths)
    graph.require_at_most(0, width, "the greatest length must be at least {}, but is {}");
  const std::vector<Rows> levels = nested_rows(offsets, values.extent(0));
  Places places = places_along(levels[0].starts(), levels[0].lengths(), widths[0]);
  // Each slot of one level names a row of the next, and each level adds one padded axis. A padding
  // slot gets an empty row.
  for (size_t i = 1; i < levels.size(); ++i) {
    const auto of_row = [&](Value x) { return rows_where(places.filled, x, places.positions); };
    places = places_along(of_row(levels[i].starts()), of_row(levels[i].lengths()), widths[i]);
  }
  const Value padded = rows_where(places.filled, values, places.positions);
  if (padding.number() != nullptr && *padding.number() == Scalar::of_integer(0, padding.dtype()))
    return padded;
  return where(arrange(places.filled, axes_from(0, places.filled.rank()), padded.shape()), padded,
               padding_as(graph, padding, values.dtype()));
}

void require_exact_fit(const Rows& rows, const Size& width) {
  check(rows.lengths() <= width,
        Message{"row {} has {} elements, but the padded form only {}",
                {iota(rows.value().graph(), {rows.count()}, 0), rows.lengths(), width}});
  check(eq(rows.end(), rows.elements()),
        Message{"the offsets end at {}, but there are to be {} elements",
                {rows.end(), rows.elements()}});
}

/// Gathers each jagged element from its slot in `padded`. An element that has no slot, because it
/// is in no row or lies beyond the padded width, is zero. If `is_exact`, that is an error, except
/// for elements before the first row.
Value padded_to_jagged(Value padded, const Values& offsets, const std::optional<Size>& total,
                       bool is_exact) {
  Graph& graph = padded.graph();
  const int depth = count_of(offsets);
  if (depth == 0) graph.reject("needs offsets for at least one jagged level");
  if (padded.rank() <= depth)
    graph.reject("the padded tensor needs an axis of rows and one for each jagged level");
  const Value innermost = at_least_1d(offsets.back());
  const Value last = reshape(slice(innermost, 0, innermost.extent(0) - 1, 1), {});
  const Size elements =
      total ? *total
            : measured(last, estimate(first_n(padded.shape(), depth + 1), graph.hints) / 2);
  const std::vector<Rows> levels = nested_rows(offsets, elements);
  graph.require_equal(levels[0].count(), padded.extent(0),
                      "the offsets have {} rows, but the tensor has {}");

  // Find each element's coordinates in `padded`, from the innermost level outwards. Each step
  // replaces the leading row id with the enclosing row and the index within that row.
  Value valid = levels.back().covered();
  Values coordinates{levels.back().row_ids(), index_in_row(levels.back())};
  for (int level = depth - 1; level >= 0; --level) {
    const Size& width = padded.extent(level + 1);
    if (is_exact) require_exact_fit(levels[level], width);
    valid = valid & (coordinates[1] < width);
    if (level == 0) break;
    const Rows& outer = levels[level - 1];
    const auto of_row = [valid, row = coordinates[0]](Value x) {
      return gather_where(valid, x, rows_at(x.shape(), row));
    };
    coordinates = concatenated({of_row(outer.row_ids()), of_row(index_in_row(outer))},
                               from_nth(coordinates, 1));
    valid = of_row(outer.covered());
  }
  const Shape domain = concatenated({elements}, from_nth(padded.shape(), depth + 1));
  const auto down = [&](Value vector) { return arrange(vector, {0}, domain); };
  const Axes follows = concatenated(Axes(depth + 1, kNoAxis), axes_from(1, count_of(domain) - 1));
  return gather_where(down(valid), padded, {domain, follows, map_each(coordinates, down)}, true);
}

}  // namespace

std::vector<Operator> padding_operators() {
  return {define("jagged_to_padded", jagged_to_padded),
          define("padded_to_jagged", padded_to_jagged)};
}

}  // namespace serried
