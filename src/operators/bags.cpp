#include <cmath>

#include "operators/registry.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/segments.h"
#include "primitives/span.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;
using OptionalValue = std::optional<Value>;

/// The bags of `embedding_bag`: rows of ids into a table. Ids that equal `padding_id` are ignored,
/// and a `padding_id` of -1 means that there is none.
class Bags {
 public:
  /// `offsets` has the start of each of `count` bags, and perhaps the end of the last.
  Bags(Value ids, Value offsets, const Size& count, const Size& table_rows, const Size& padding_id)
      : rows_(partition(ids, offsets, count)),
        ids_(checked_position(ids, table_rows, Negative::Refused)),
        is_kept_(padding_id == -1 ? std::nullopt : OptionalValue(ne(ids_, padding_id))) {}

  const Rows& rows() const { return rows_; }
  Value ids() const { return ids_; }
  Value looked_up(Value table) const { return widen(gather(table, rows_at(table.shape(), ids_))); }
  // Replaces the entries of `x` that belong to padding ids with `otherwise`.
  Value kept(Value x, double otherwise = 0) const {
    return is_kept_ ? where(down_axis_0(*is_kept_, x), x, otherwise) : x;
  }
  Value sizes() const {
    return is_kept_ ? reduce_rows(cast(*is_kept_, DType::I64), rows_, Add) : rows_.lengths();
  }
  Value averaged(Value sums) const { return sums / down_axis_0(maximum(sizes(), 1), sums); }
  Value weighted(Value x, const OptionalValue& weights) const {
    if (!weights) return x;
    if (weights->rank() != 1) x.graph().reject("the weights must be a vector");
    rows_.require_over(*weights);
    return x * down_axis_0(widen(*weights), x);
  }

 private:
  static Rows partition(Value ids, Value offsets, const Size& count) {
    Graph& graph = ids.graph();
    if (ids.rank() != 1 || offsets.rank() != 1 || !is_integer(offsets.dtype()))
      graph.reject("the ids and the offsets must be vectors of integers");
    const Value first = slice(offsets, 0, 0, min(offsets.extent(0), 1));
    const Value starts_at_zero =
        check(eq(first, 0), Message{"the first offset must be 0, but is {}", {first}});
    // If the offsets omit the end of the last bag, that end is the number of ids.
    const Value ends = expand(size_value(graph, ids.extent(0)), {count + 1});
    return Rows::from_offsets(embed(ends, cast(offsets, DType::I64), 0, 0), ids.extent(0),
                              {starts_at_zero});
  }

  Rows rows_;
  Value ids_;
  OptionalValue is_kept_;  // for each id, whether it is not the padding id
};

/// Returns the reduced bags, the bag of each id, the size of each bag, and for a maximum the id
/// that won each feature. The other modes return the sizes again as the fourth result.
Values embedding_bag(Value table, Value ids, Value offsets, const Size& count,
                     const std::string& how, const OptionalValue& weights, const Size& padding_id) {
  Graph& graph = table.graph();
  if (table.rank() != 2) graph.reject("the table must be a matrix");
  if (weights && weights->dtype() != table.dtype()) {
    graph.reject("the weights are {}, but the table is {}", name_of(weights->dtype()),
                 name_of(table.dtype()));
  }
  const Bags bags(ids, offsets, count, table.extent(0), padding_id);
  const Rows& rows = bags.rows();
  const Value vectors = bags.weighted(bags.looked_up(table), weights);
  if (how != "max") {
    const Value sums = reduce_rows(bags.kept(vectors), rows, Add);
    return {cast(how == "mean" ? bags.averaged(sums) : sums, table.dtype()), rows.row_ids(),
            bags.sizes(), bags.sizes()};
  }
  const Value best = reduce_rows(bags.kept(vectors, -HUGE_VAL), rows, Max);
  const Value wins = cast(bags.kept(attains(vectors, spread_rows(best, rows))), DType::Bool);
  const Value first =
      reduce_rows(where(wins, iota(graph, vectors.shape(), 0), rows.elements()), rows, Min);
  const Value has_ids = down_axis_0(bags.sizes() > 0, best);
  return {cast(where(has_ids, best, 0), table.dtype()), rows.row_ids(), bags.sizes(),
          gather_where(has_ids, bags.ids(), rows_at(ids.shape(), first))};
}

Value embedding_bag_backward(Value gradient, Value ids, Value offsets, Value winners,
                             const Size& table_rows, const std::string& how,
                             const OptionalValue& weights, const Size& padding_id) {
  if (gradient.rank() != 2) gradient.graph().reject("the gradient must be a matrix");
  const Bags bags(ids, offsets, gradient.extent(0), table_rows, padding_id);
  const Shape shape{table_rows, gradient.extent(1)};
  Value each = widen(gradient);
  if (how == "max") {
    const Value has_ids = down_axis_0(bags.sizes() > 0, each);
    return cast(
        scatter(where(has_ids, each, 0), elementwise_along_axis(shape, 0, winners), shape, Add),
        gradient.dtype());
  }
  each =
      bags.weighted(spread_rows(how == "mean" ? bags.averaged(each) : each, bags.rows()), weights);
  return cast(scatter(bags.kept(each), rows_at(shape, bags.ids()), shape, Add), gradient.dtype());
}

Value embedding_bag_weights_backward(Value gradient, Value table, Value ids, Value offsets,
                                     const Size& padding_id) {
  if (gradient.rank() != 2 || table.rank() != 2)
    gradient.graph().reject("the gradient and the table must be matrices");
  const Bags bags(ids, offsets, gradient.extent(0), table.extent(0), padding_id);
  const Value terms = spread_rows(widen(gradient), bags.rows()) * bags.looked_up(table);
  return cast(bags.kept(reduce(terms, Add, {1})), gradient.dtype());
}

}  // namespace

std::vector<Operator> bag_operators() {
  return {
      define("embedding_bag", embedding_bag),
      define("embedding_bag_backward", embedding_bag_backward),
      define("embedding_bag_weights_backward", embedding_bag_weights_backward),
  };
}

}  // namespace serried
