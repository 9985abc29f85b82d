#include "operators/periodic_images.h"

#include "core/limits.h"
#include "cost/typical.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/derivatives.h"
#include "primitives/segments.h"

namespace serried {
namespace {

using enum ScalarOp;

/// Three vectors, each with its coordinates for every set or every point.
using Basis = std::array<Triple, 3>;

// A cell whose vectors are closer to one plane has no accurate dual.
constexpr double kLeastSquaredSine = 1e-10;
// It covers the error of that dual, as a share of a coordinate in the cell.
constexpr double kMargin = 1e-4;
// The sum of three such shifts fits in 32 bits.
constexpr double kFarthestCell = 1 << 29;

template <class Function>
Basis mapped(const Basis& basis, Function function) {
  return triple_of([&](int k) { return triple_of([&](int l) { return function(basis[k][l]); }); });
}

Triple combined(const Triple& weights, const Basis& basis) {
  return triple_of([&](int l) { return dot(weights, {basis[0][l], basis[1][l], basis[2][l]}); });
}

Value length_of(const Triple& vector) { return real<Sqrt>(dot(vector, vector)); }

/// A cell, and the dual vectors whose products with a point are its coordinates in the cell. Both
/// are zero along a direction that is not periodic, and for a cell that is refused.
struct Cell {
  Basis vectors;
  Basis duals;
};

Cell checked_cell(const Lattice& lattice) {
  const Value cells = cast(detached(periodic_vectors(lattice)), DType::F64);
  const Size& count = cells.extent(0);
  const Basis vectors =
      triple_of([&](int k) { return columns_of(reshape(slice(cells, 1, k, 1), {count, 3})); });
  Basis gram = triple_of(
      [&](int k) { return triple_of([&](int l) { return dot(vectors[k], vectors[l]); }); });
  const Triple is_periodic = columns_of(lattice.is_periodic);
  for (int k = 0; k < 3; ++k) gram[k][k] = where(is_periodic[k], gram[k][k], 1);
  const Basis cofactors = triple_of([&](int k) {
    const Triple& a = gram[(k + 1) % 3];
    const Triple& b = gram[(k + 2) % 3];
    return triple_of(
        [&](int l) { return a[(l + 1) % 3] * b[(l + 2) % 3] - a[(l + 2) % 3] * b[(l + 1) % 3]; });
  });
  const Value determinant = dot(gram[0], cofactors[0]);
  const Value is_sound = determinant > kLeastSquaredSine * gram[0][0] * gram[1][1] * gram[2][2];
  check(is_sound, {"the periodic vectors of cell {} must be finite and linearly independent; "
                   "periodic= says which they are",
                   {iota(cells.graph(), {count}, 0)}});
  const Basis duals = triple_of([&](int k) { return combined(cofactors[k], vectors); });
  return {mapped(vectors, [&](Value x) { return where(is_sound, x, 0); }),
          mapped(duals, [&](Value x) { return where(is_sound, x / determinant, 0); })};
}

Basis spread(const Basis& basis, const Cloud& cloud) {
  return mapped(basis, [span = cloud.span()](Value x) { return span.spread(x); });
}

Triple coordinates_in(const Cell& cell, const Cloud& cloud, const Triple& points) {
  const Basis duals = spread(cell.duals, cloud);
  return triple_of([&](int k) { return dot(points, duals[k]); });
}

/// Points that were moved into their cell, by adding each of its vectors `shifts` times.
struct Wrapped {
  Triple shifts;
  Triple points;
};

Wrapped wrapped(const Cell& cell, const Cloud& cloud, const Triple& given) {
  const Triple coordinates = coordinates_in(cell, cloud, given);
  const Value is_near = dot(coordinates, coordinates) < kFarthestCell * kFarthestCell;
  check(is_near, {"point {} lies more than 2**29 cells from the origin",
                  {iota(is_near.graph(), is_near.shape(), 0)}});
  const Triple shifts =
      triple_of([&](int k) { return where(is_near, -real<Floor>(coordinates[k]), 0); });
  const Triple moves = combined(shifts, spread(cell.vectors, cloud));
  return {shifts, triple_of([&](int k) { return given[k] + moves[k]; })};
}

Value farthest_in_sets(const Cloud& cloud, const Triple& points) {
  return maximum(cloud.span().total(abs(points[0]) + abs(points[1]) + abs(points[2]), Max), 0);
}

Triple rounded(const Triple& x, Value lever) {
  return triple_of([&](int k) { return (x[k] + lever) - lever; });
}

/// Rows of so many images for each point.
Rows checked_rows(Value count) {
  Graph& graph = count.graph();
  const Value fits = count <= static_cast<double>(kMostImages);
  check(fits, {"the cut-off reaches {} periodic images of point {}, and the limit is {}",
               {count, iota(graph, count.shape(), 0), Size(kMostImages)}});
  return rows_of(cast(where(fits, count, 0), DType::I64), std::nullopt,
                 typical::kImages * estimate(count.shape(), graph.hints));
}

/// The digits of `number`, whose lowest two have the bases `counts`.
Triple digits_of(Value number, const Triple& counts) {
  const Value laps = real<Floor>(number / counts[0]);
  const Value last = real<Floor>(laps / counts[1]);
  return {number - laps * counts[0], laps - last * counts[1], last};
}

Value as_shifts(const Triple& counts) { return cast(matrix_of(counts), DType::I32); }

}  // namespace

Value periodic_vectors(const Lattice& lattice) {
  return where(unsqueeze(lattice.is_periodic, 2), lattice.cells, 0);
}

PeriodicImages periodic_images(const Lattice& lattice, Value cutoff, const Cloud& centres,
                               const Triple& queries, const Cloud& others, const Triple& points) {
  const Span inner_span = centres.span();
  const Span outer_span = others.span();
  const Cell cell = checked_cell(lattice);
  const Wrapped inner = wrapped(cell, centres, queries);
  const Wrapped outer = wrapped(cell, others, points);
  const Triple reach = triple_of([&](int k) { return cutoff * length_of(cell.duals[k]); });

  // Adding a number that is far above every sum of lengths rounds away the digits that those lack.
  Value lever = farthest_in_sets(centres, inner.points) + farthest_in_sets(others, outer.points);
  for (int k = 0; k < 3; ++k) lever = lever + (reach[k] + 2) * length_of(cell.vectors[k]);
  lever = 4 * lever;
  const Triple moved = rounded(inner.points, inner_span.spread(lever));
  const Triple originals = rounded(outer.points, outer_span.spread(lever));
  const Basis vectors = triple_of([&](int k) { return rounded(cell.vectors[k], lever); });

  // Along each vector, a point has `counts` images, of which the first is `firsts` cells away.
  const Triple covered = coordinates_in(cell, centres, moved);
  const Triple own = coordinates_in(cell, others, originals);
  const auto cells_to_edge = [&](int k, ScalarOp extreme) {
    const Value wider = (reach[k] * (1 + kMargin) + kMargin) * (extreme == Min ? -1 : 1);
    return outer_span.spread(inner_span.total(covered[k], extreme) + wider) - own[k];
  };
  const Triple firsts = triple_of([&](int k) { return real<Ceil>(cells_to_edge(k, Min)); });
  const Triple counts = triple_of(
      [&](int k) { return maximum(real<Floor>(cells_to_edge(k, Max)) - firsts[k] + 1, 0); });
  const Rows rows = checked_rows(counts[0] * counts[1] * counts[2]);

  const auto of_images = [&](Value x) { return spread_rows(expand(x, {rows.count()}), rows); };
  const Triple digits = digits_of(cast(index_in_row(rows), DType::F64),
                                  triple_of([&](int k) { return of_images(counts[k]); }));
  const Triple steps = triple_of([&](int k) { return of_images(firsts[k]) + digits[k]; });
  const Triple moves = combined(steps, mapped(spread(vectors, others), of_images));
  return {maximum((cutoff + lever) - lever, 1 / kFarthestPoint),
          moved,
          as_shifts(inner.shifts),
          originals,
          rows,
          triple_of([&](int k) { return of_images(originals[k]) + moves[k]; }),
          as_shifts(triple_of([&](int k) { return of_images(outer.shifts[k]) + steps[k]; }))};
}

}  // namespace serried
