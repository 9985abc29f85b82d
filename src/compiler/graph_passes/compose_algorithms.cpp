#include "compiler/graph_passes/compose_algorithms.h"

#include <map>

#include "graph/copier.h"
#include "primitives/algorithms.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/scans.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Value as_one_row(Value x) { return reshape(x, {1, product(x.shape())}); }
Value numbers_below(Graph& graph, const Size& end) { return iota(graph, {end}, 0); }
Value picked_rows(Value x, Value positions) { return gather(x, rows_at(x.shape(), positions)); }

Value order_in_each_row(Value rows, Algorithm sort = Algorithm::SortAscending) {
  return call_algorithm(sort, {rows}, {rows.shape()})[0];
}

Value order_of(Value vector) { return flattened(order_in_each_row(as_one_row(vector))); }

Value search_sorted(Value sorted, Value values, Algorithm search = Algorithm::SearchLeft) {
  const Value row = as_one_row(values);
  return reshape(call_algorithm(search, {as_one_row(sorted), row}, {row.shape()})[0],
                 values.shape());
}

Value running_count(Value mask, bool exclusive = false) {
  return scan(cast(mask, DType::I64), Add, {.exclusive = exclusive});
}

/// Marks `positions` as safe on an axis of `extent`, behind a check that `mask` still has `count`
/// true elements. If the mask had changed since it was counted, they could be out of range.
Value if_unchanged(Value mask, const Size& count, Value positions, const Size& extent) {
  const Value counted = reduce(cast(mask, DType::I64), Add, {0});
  return trusted_position(positions, extent,
                          {check(eq(counted, count), {"a mask changed after it was counted"})});
}

// The order is the stable argsort of the keys, and row r starts at the first sorted key that is at
// least r. Searching for -1 to count + 1 gives the bounds of the margins as well.
Values group_by(Value keys, const Size& count) {
  keys = cast(keys, DType::I64);
  const Value order = order_of(keys);
  const Value rows =
      numbers_below(keys.graph(), count + Partition::kExtraBounds) - Partition::kStart;
  return {search_sorted(picked_rows(keys, order), rows), order};
}

// Sorts each part of each row separately, as a radix sort would: first by value, and then by the
// number of the part. The second sort is stable, so it keeps the order by value within a part.
Value sort_parts(Value bounds, Value rows, Algorithm sort) {
  const Value by_value = order_in_each_row(rows, sort);
  const Value by_part = order_in_each_row(search_sorted(bounds, by_value, Algorithm::SearchRight));
  return gather(by_value, {rows.shape(), {0, kNoAxis}, {by_part}});
}

// Sorts the rows, and marks each one that differs from its predecessor. The running count of the
// marks is then the rank of each sorted row. Sorting `order` inverts that permutation, which takes
// the ranks back to the original rows.
Values distinct(Value rows) {
  const Size& count = rows.extent(0);
  const Value numbers = numbers_below(rows.graph(), count);
  const Value order = call_algorithm(Algorithm::OrderRows, {rows}, {{count}})[0];
  const Value sorted = picked_rows(rows, order);
  const Value starts = reduce(ne(sorted, embed(sorted, sorted, 0, 1)), Or, {1}) | eq(numbers, 0);
  const Value ranks = running_count(starts) - 1;
  return {picked_rows(ranks, order_of(order)),
          picked_rows(order, minimum(search_sorted(ranks, numbers), count - 1)),
          reduce(cast(starts, DType::I64), Add, {0})};
}

/// The replacements for all results of the algorithm behind `old`, or none if `old` is kept.
Values composed(Value old, const Values& operands) {
  if (old.is(kGroupBy)) return group_by(operands[0], old->get(attr::kCount));
  if (old.is(kCompact) || old.is(kRankInMask)) {
    const Value mask = operands[0];
    const Size count = old->get(attr::kCount);
    if (old.is(kRankInMask))
      return {if_unchanged(mask, count, running_count(mask, true), count + 1)};
    const Value positions =
        search_sorted(running_count(mask), numbers_below(mask.graph(), count) + 1);
    return {if_unchanged(mask, count, positions, mask.extent(0))};
  }
  if (!old.is(kAlgorithm)) return {};
  const auto algorithm = old->get(attr::kAlgorithm);
  if (algorithm == Algorithm::Distinct) return distinct(operands[0]);
  if (algorithm == Algorithm::Select) {
    const Value ranks = minimum(maximum(operands[0], 0), operands[1].extent(1) - 1);
    return {gather(order_in_each_row(operands[1]), {old.shape(), {0, kNoAxis}, {ranks}})};
  }
  const bool sorts =
      algorithm == Algorithm::SortAscending || algorithm == Algorithm::SortDescending;
  return sorts && operands.size() == 2 ? Values{sort_parts(operands[0], operands[1], algorithm)}
                                       : Values{};
}

}  // namespace

std::unique_ptr<Graph> compose_algorithms(const Graph& graph) {
  std::map<int, Values> results;
  return rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    if (old.is(kFurtherResult)) return results.at(old.operand(0)->id)[old->get(attr::kPosition)];
    const Values& own = results[old->id] = composed(old, copy(old->operands));
    return own.empty() ? std::nullopt : std::optional(own[0]);
  });
}

}  // namespace serried
