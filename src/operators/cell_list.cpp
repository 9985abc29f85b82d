#include "operators/cell_list.h"

#include "cost/typical.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/selection.h"

namespace serried {
namespace {

using enum ScalarOp;

// A centre looks at its own column and at those around it, which must not share their bins.
constexpr int kSide = 3;
constexpr double kLayersInCutoff = 4;
// A column is wider than the cut-off by more than the rounding error of a coordinate, which is
// clamped to keep that small.
constexpr double kSlack = 1e-6;
constexpr double kFarthestColumn = 1 << 29;

Value clamped(Value x, const Operand& low, const Operand& high) {
  return maximum(minimum(x, high), low);
}

/// A coordinate in widths of a column.
Value across(const Grid& grid, int axis, Value x) {
  return clamped((x - grid.corner[axis]) * (1 / grid.width), -kFarthestColumn, kFarthestColumn);
}

/// The coordinate along z, folded into the layers like a ruler. Unlike repeating them, that keeps
/// close points close, so a centre needs only one run of a column.
Value height_of(const Grid& grid, Value z) {
  const Value period = grid.counts[2] * (2 / kLayersInCutoff);
  const Value height = across(grid, 2, z);
  return abs(height - period * real<Round>(height / period));
}

// Floats are exact here, and unlike integers they are divided in vectors.
Value bin_at(const Grid& grid, Value x_column, Value y_column, Value height) {
  const auto repeated = [&](int axis, Value column) {
    return column - grid.counts[axis] * real<Floor>(column / grid.counts[axis]);
  };
  const Value layer = clamped(real<Floor>(height * kLayersInCutoff), 0, grid.counts[2] - 1);
  const Value column = repeated(0, x_column) * grid.counts[1] + repeated(1, y_column);
  return grid.first_bin + cast(column * grid.counts[2] + layer, DType::I64);
}

Rows bins_of(const Grid& grid, const Triple& points) {
  const Value bins = bin_at(grid, real<Floor>(across(grid, 0, points[0])),
                            real<Floor>(across(grid, 1, points[1])), height_of(grid, points[2]));
  return Rows::grouped_by(checked_position(bins, grid.bin_count, Negative::Refused),
                          grid.bin_count);
}

/// The same grid, with `spread` applied to each of its vectors.
Grid spread_by(Grid grid, const std::function<Value(Value)>& spread) {
  for (Value* x : {&grid.width, &grid.first_bin}) *x = spread(*x);
  for (Triple* triple : {&grid.corner, &grid.counts}) {
    for (Value& x : *triple) x = spread(x);
  }
  return grid;
}

}  // namespace

Grid grid_around(const Cloud& cloud, const Triple& points, Value cutoff) {
  const Value width = cutoff * (1 + kSlack);
  Graph& graph = cutoff.graph();
  const Span span = cloud.span();
  // The box has a margin for the periodic images.
  const Triple low = triple_of([&](int k) { return span.total(points[k], Min) - width; });
  const Triple high = triple_of([&](int k) { return span.total(points[k], Max) + width; });
  const Triple sides = triple_of([&](int k) { return maximum((high[k] - low[k]) / width, 1); });
  // If a stray point were the corner, all the others would be clamped into one bin.
  const Triple corner = triple_of([&](int k) {
    return where(sides[k] < kFarthestColumn, low[k], minimum(maximum(low[k], 0), high[k]));
  });
  const Value room =
      cast(span.total(expand(size_value(graph, 1), points[0].shape()), Add), DType::F64) + 16;
  const auto fitted = [&](Value wanted, Value most, int least) {
    return maximum(minimum(real<Ceil>(wanted), real<Floor>(most)), least);
  };
  // Each axis leaves the later ones an equal share of the room, if they need it.
  const Value ground = room / minimum(sides[2], binary(Pow, room, 1.0 / 3));
  const Value along_x = fitted(sides[0], ground / minimum(sides[1], real<Sqrt>(ground)), kSide);
  const Value along_y = fitted(sides[1], ground / along_x, kSide);
  const Value layers =
      fitted(kLayersInCutoff * sides[2], kLayersInCutoff * room / (along_x * along_y), 1);
  const Rows bins = rows_of(cast(along_x * along_y * layers, DType::I64), std::nullopt,
                            estimate(points[0].shape(), graph.hints));
  return {cloud, bins.elements(), width, corner, {along_x, along_y, layers}, bins.starts()};
}

Runs::Runs(Value firsts, Value lengths)
    : shape_(lengths.shape()),
      candidates_(rows_of(flattened(lengths), std::nullopt,
                          3 * typical::kNeighbours * estimate(shape_[0], firsts.graph().hints))),
      to_slot_(flattened(firsts) - candidates_.starts()) {}

Value Runs::slots() const {
  return spread_rows(to_slot_, candidates_) + iota(to_slot_.graph(), {candidates_.elements()}, 0);
}

Value Runs::spread(Value per_centre) const {
  return spread_rows(flattened(arrange(expand(per_centre, {shape_[0]}), {0}, shape_)), candidates_);
}

std::pair<Rows, Value> Runs::selected(Value mask, double guess) const {
  const Value counts = reshape(reduce_rows(cast(mask, DType::I64), candidates_, Add), shape_);
  const Rows rows = rows_of(reduce(counts, Add, {1}), std::nullopt, guess);
  const Value chosen = Selection(mask, rows.elements()).positions();
  // A few comparisons find the run of a candidate faster than a table would.
  const auto of_run = [&](Value per_run, int run) {
    return spread_rows(slice(per_run, 0, run, shape_[0], shape_[1]), rows);
  };
  Value to_slot = of_run(to_slot_, 0);
  for (int run = 1; run < kSide * kSide; ++run)
    to_slot = where(chosen < of_run(candidates_.starts(), run), to_slot, of_run(to_slot_, run));
  return {rows, chosen + to_slot};
}

CellList::CellList(const Grid& grid, const Triple& points,
                   const std::function<Value(Value)>& spread)
    : grid_(grid),
      bins_(bins_of(spread_by(grid,
                              [&](Value x) {
                                return spread(expand(grid.cloud.span().spread(x),
                                                     {grid.cloud.points.extent(0)}));
                              }),
                    points)) {}

Value CellList::sorted(Value per_point) const { return taken(per_point, bins_.order().value()); }

// Each run is the part of one column that the sphere around the centre can reach.
Runs CellList::runs_near(const Cloud& centres, const Triple& points) const {
  Graph& graph = points[0].graph();
  const Shape shape{points[0].extent(0), kSide * kSide};
  const auto for_runs = [&](Value x) { return arrange(expand(x, {shape[0]}), {0}, shape); };
  const Grid grid = spread_by(grid_, [&](Value x) { return for_runs(centres.span().spread(x)); });
  const Value run = cast(iota(graph, shape, 1), DType::F64);
  const Value lap = cast(run >= kSide, DType::F64) + cast(run >= 2 * kSide, DType::F64);
  const std::array steps{lap - 1, run - kSide * lap - 1};

  Values columns;
  Value left = expand(constant(graph, Scalar::of_real(1, DType::F64)), shape);
  for (int axis = 0; axis < 2; ++axis) {
    const Value own = across(grid, axis, for_runs(points[axis]));
    const Value column = columns.emplace_back(real<Floor>(own) + steps[axis]);
    const Value gap = maximum(maximum(column - own, own - column - 1), 0);
    left = left - gap * gap;
  }
  const Value reach = real<Sqrt>(maximum(left, 0));
  const Value height = for_runs(
      height_of(spread_by(grid_, [&](Value x) { return centres.span().spread(x); }), points[2]));
  const auto slot_before = [&](Value bin) {
    return taken(bins_.offsets(), clamped(bin, 0, grid.bin_count));
  };
  const Value firsts = slot_before(bin_at(grid, columns[0], columns[1], height - reach));
  const Value ends = slot_before(bin_at(grid, columns[0], columns[1], height + reach) + 1);
  return {firsts, where(left > 0, ends - firsts, 0)};
}

}  // namespace serried
