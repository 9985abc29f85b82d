#include "operators/neighbours.h"

#include <cmath>

#include "core/limits.h"
#include "cost/typical.h"
#include "operators/cell_list.h"
#include "operators/periodic_images.h"
#include "operators/registry.h"
#include "operators/sorting.h"
#include "primitives/algorithms.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/derivatives.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;
using OptionalValue = std::optional<Value>;

void require_alike(const Cloud& centres, const Cloud& others) {
  Graph& graph = centres.points.graph();
  if (centres.sets.has_value() != others.sets.has_value())
    graph.reject("either both or neither of the points and the queries must come in sets");
  graph.require_equal(centres.set_count(), others.set_count(),
                      "there are {} sets of queries, but {} of points");
  graph.require_equal(centres.points.extent(1), others.points.extent(1),
                      "the queries have {} coordinates, but the points have {}");
}

Triple checked_coordinates(std::string_view name, Value points) {
  const Value wide = cast(detached(points), DType::F64);
  const Value is_sound = abs(wide) < kFarthestPoint;
  check(is_sound, element_of(name, points) + Message{" is not finite, or too large to square"});
  const Value none = zeros(points.graph(), {points.extent(0), 3}, DType::F64);
  return columns_of(embed(none, where(is_sound, wide, 0), 1, 0));
}

Value checked_cutoff(Graph& graph, const Operand& given) {
  const Value cutoff = detached(given.as(graph, DType::F64));
  if (cutoff.rank() > 0) graph.reject("the cut-off must be one number");
  check(cutoff > 0, {"the cut-off must be positive, but is {}", {cutoff}});
  return minimum(where(cutoff > 1 / kFarthestPoint, cutoff, 1 / kFarthestPoint),
                 10 * kFarthestPoint);
}

double guess_of_pairs(const Cloud& centres) {
  return typical::kNeighbours * estimate(centres.points.extent(0), centres.points.graph().hints);
}

Value squared_lengths(Value vectors) { return reduce(vectors * vectors, Add, {1}); }

// The operators of pyg-lib. Each gives the centres in one row, and their partners in another.

// The offsets of a batch end with its last graph that has a point, so the other cloud may have
// more.
Cloud cloud_between(Value points, const OptionalValue& offsets, const OptionalValue& of_other) {
  Graph& graph = points.graph();
  if (offsets.has_value() != of_other.has_value())
    graph.reject("either both or neither of x and y must have a batch");
  if (!offsets || points.rank() == 0) return {points, std::nullopt};
  if (offsets->rank() != 1 || of_other->rank() != 1) graph.reject("the offsets must be vectors");
  const Value given = cast(*offsets, DType::I64);
  const Size& count = given.extent(0);
  graph.require_at_most(1, count, "offsets need at least {} entry, but have {}");
  const Value ends = slice(given, 0, count - 1, 1);
  const Value first = slice(given, 0, 0, 1);
  check(eq(first, 0), {"the offsets must start at 0, not at {}", {first}});
  const Value padded = embed(expand(ends, {max(count, of_other->extent(0))}), given, 0, 0);
  return {points, Rows::spanning(padded, points.extent(0))};
}

Value as_edges(const Pairs& pairs) {
  return concat({unsqueeze(pairs.rows.row_ids(), 0), unsqueeze(pairs.partners, 0)}, 0);
}

// Where there are too many, it keeps the nearest, so the graph does not change with a rotation.
Value radius_edges(Value x, Value y, const OptionalValue& x_offsets, const OptionalValue& y_offsets,
                   const Operand& radius, const Size& most, bool skips_self) {
  Graph& graph = x.graph();
  graph.require_at_most(0, most, "max_num_neighbors must be at least {}, but is {}");
  const Cloud centres = cloud_between(cast(y, DType::F64), y_offsets, x_offsets);
  const Cloud others = cloud_between(cast(x, DType::F64), x_offsets, y_offsets);
  const Pairs near = pairs_within(centres, others, radius, std::nullopt, skips_self);
  // The search saw only three coordinates, and there may be more.
  const Value squares = squared_lengths(vectors_of(near, centres, others, std::nullopt));
  const Value cutoff = checked_cutoff(graph, radius);
  const Value counts = reduce_rows(cast(squares < cutoff * cutoff, DType::I64), near.rows, Add);
  const Rows rows = rows_of(minimum(counts, most), std::nullopt, guess_of_pairs(centres));
  const Value places = spread_rows(near.rows.starts(), rows) + index_in_row(rows);
  return as_edges(
      {rows, taken(near.partners, taken(order_within(near.rows, squares, false), places))});
}

Value nearest_edges(Value x, Value y, const OptionalValue& x_offsets,
                    const OptionalValue& y_offsets, const Size& count) {
  return as_edges(nearest_pairs(cloud_between(y, y_offsets, x_offsets),
                                cloud_between(x, x_offsets, y_offsets), count, false));
}

}  // namespace

Cloud::Cloud(Value given, std::optional<Rows> given_sets) : points(given), sets(given_sets) {
  if (points.rank() != 2)
    points.graph().reject("needs a row of coordinates for each point, not rank {}", points.rank());
}

Span Cloud::span() const {
  return {iota(points.graph(), {points.extent(0)}, 0), {sets ? Axes{} : Axes{0}, sets}};
}

Pairs pairs_within(const Cloud& centres, const Cloud& others, const Operand& given_cutoff,
                   const std::optional<Lattice>& lattice, bool skips_self) {
  Graph& graph = centres.points.graph();
  require_alike(centres, others);
  Value cutoff = expand(checked_cutoff(graph, given_cutoff), {others.set_count()});
  Triple points = checked_coordinates("points", others.points);
  Triple queries =
      centres.points == others.points ? points : checked_coordinates("queries", centres.points);
  std::optional<PeriodicImages> images;
  if (lattice) {
    images = periodic_images(*lattice, cutoff, centres, queries, others, points);
    cutoff = images->cutoff;
    queries = images->centres;
    points = images->originals;
  }
  const Grid grid = grid_around(others, points, cutoff);
  const auto each_image = [&](Value x) { return images ? spread_rows(x, images->rows) : x; };
  if (images) points = images->positions;
  const CellList cells(grid, points, each_image);
  const Value owners = cells.sorted(each_image(iota(graph, {others.points.extent(0)}, 0)));

  // Only a byte of each candidate is stored, which says whether it is near enough.
  const Runs runs = cells.runs_near(centres, queries);
  const Value slots = runs.slots();
  const Triple gaps = triple_of(
      [&](int k) { return taken(cells.sorted(points[k]), slots) - runs.spread(queries[k]); });
  const Value squares = dot(gaps, gaps);
  Value is_near = squares < runs.spread(centres.span().spread(cutoff * cutoff));
  if (skips_self) {
    const Value is_other =
        ne(taken(owners, slots), runs.spread(iota(graph, {centres.points.extent(0)}, 0)));
    is_near = is_near & (images ? is_other | (squares > 0) : is_other);
  }
  const auto [rows, chosen] = runs.selected(is_near, guess_of_pairs(centres));
  Pairs pairs{rows, taken(owners, chosen)};
  if (images) {
    pairs.shifts =
        taken(cells.sorted(images->shifts), chosen) - spread_rows(images->centre_shifts, rows);
  }
  return pairs;
}

// Each centre is compared with all of its set. The sets are padded to one length, so that the
// distances of a few centres at a time go straight into a selection.
Pairs nearest_pairs(const Cloud& centres, const Cloud& others, const Size& count, bool skips_self) {
  Graph& graph = centres.points.graph();
  require_alike(centres, others);
  graph.require_at_most(0, count, "k must be at least {}, but is {}");
  const Size& total = others.points.extent(0);
  const Shape each{centres.points.extent(0)};
  const Size width = others.sets
                         ? measured(maximum(reduce(others.sets->lengths(), Max, {0}), 0),
                                    estimate(total, graph.hints) / typical::kRowLength, total)
                         : total;
  const Span span = centres.span();
  const Value starts =
      expand(others.sets ? span.spread(others.sets->starts()) : size_value(graph, 0), each);
  const Value lengths =
      expand(others.sets ? span.spread(others.sets->lengths()) : size_value(graph, total), each);

  const Shape table{each[0], width};
  const Value places = arrange(starts, {0}, table) + iota(graph, table, 1);
  const Value is_real = iota(graph, table, 1) < arrange(lengths, {0}, table);
  const DType dtype = is_float(result_dtype({centres.points, others.points}))
                          ? widened(result_dtype({centres.points, others.points}))
                          : DType::F64;
  const Shape terms{each[0], others.points.extent(1), width};
  const Value columns = permute(cast(others.points, dtype), {1, 0});
  const Value gaps = gather_where(arrange(is_real, {0, 2}, terms), columns,
                                  {terms, {1, kNoAxis}, {arrange(places, {0, 2}, terms)}}) -
                     arrange(cast(centres.points, dtype), {0, 1}, terms);
  Value squares = squared_lengths(gaps);
  // The centre itself is sorted first and then skipped, since a NaN would tie with it at the end.
  if (skips_self) squares = where(eq(places, iota(graph, table, 0)), -1, squares);
  const int skipped = skips_self ? 1 : 0;
  const Value nearest =
      call_algorithm(Algorithm::SortAscending, {detached(where(is_real, squares, std::nan("")))},
                     {{each[0], min(min(count, width) + skipped, width)}})[0];

  const Rows rows =
      rows_of(minimum(lengths - skipped, count), std::nullopt, guess_of_pairs(centres));
  const Placement ranks{
      {rows.elements()}, {kNoAxis, kNoAxis}, {rows.row_ids(), index_in_row(rows) + skipped}};
  return {rows, spread_rows(starts, rows) + gather(nearest, ranks)};
}

Value vectors_of(const Pairs& pairs, const Cloud& centres, const Cloud& others,
                 const std::optional<Lattice>& lattice) {
  Operands given{centres.points, others.points};
  if (lattice) given.emplace_back(lattice->cells);
  const DType dtype = float_dtype(given);
  // In float32, a point that has wandered far from its cell would lose the digits of a short
  // vector.
  const auto wide = [&](Value x) { return cast(x, lattice ? DType::F64 : widened(dtype)); };
  Value vectors =
      taken(wide(others.points), pairs.partners) - spread_rows(wide(centres.points), pairs.rows);
  if (!lattice) return cast(vectors, dtype);
  const Value cells = wide(periodic_vectors(*lattice));
  const Value own =
      centres.sets ? spread_rows(spread_rows(cells, *centres.sets), pairs.rows) : cells;
  const Triple steps = triple_of([&](int k) {
    return slice(wide(pairs.shifts.value()), 1, k, 1) *
           reshape(slice(own, 1, k, 1), {own.extent(0), 3});
  });
  return cast(vectors + (steps[0] + steps[1] + steps[2]), dtype);
}

std::vector<Operator> neighbour_operators() {
  return {define("radius_edges", radius_edges), define("nearest_edges", nearest_edges)};
}

}  // namespace serried
