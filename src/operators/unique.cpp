#include "operators/registry.h"
#include "operators/sorting.h"
#include "primitives/algorithms.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

// Both operators return the distinct items, the index of each input item among them (the inverse),
// and how often each distinct item occurs.

/// The items to compare, as the rows of a matrix: the slices of a tensor along `axis`, or its
/// elements if there is no axis.
class Items {
 public:
  Items(Value x, std::optional<int> axis)
      : inverse_shape_(x.shape()),
        x_(axis ? x : flattened(x)),
        axis_(checked_axis(x_, axis.value_or(0))) {
    if (x_.rank() == 0) x.graph().reject("a tensor of rank 0 has no slices");
    if (axis) inverse_shape_ = {count()};
  }

  const Size& count() const { return x_.extent(axis_); }

  Value rows() const {
    const Axes others = other_axes({axis_}, x_.rank());
    return reshape(permute(x_, concatenated({axis_}, others)),
                   {count(), product(picked(x_.shape(), others))});
  }

  Values results(Value firsts, Value inverse, Value counts) const {
    const Shape shape = with_replaced(x_.shape(), axis_, firsts.extent(0));
    const Axes follows = with_replaced(axes_from(0, x_.rank()), axis_, kNoAxis);
    return {gather(x_, {shape, follows, {arrange(firsts, {axis_}, shape)}}),
            reshape(inverse, inverse_shape_), counts};
  }

 private:
  Shape inverse_shape_;
  Value x_;
  int axis_;
};

Values unique(Value x, std::optional<int> axis) {
  Graph& graph = x.graph();
  const Items items(x, axis);
  const Shape each{items.count()};
  // The results are the inverse, the position of an item for each distinct value, and the number of
  // distinct values.
  const Values found =
      call_algorithm(Algorithm::Distinct, {sortable(items.rows())}, {each, each, {}});
  const Size distinct = measured(found[2], estimate(each, graph.hints) / 4, items.count());
  const Value inverse = trusted_position(found[0], distinct);
  const Placement placement = rows_at({distinct}, inverse);
  const Value counts =
      scatter(expand(size_value(graph, 1), each), placement, {distinct}, ScalarOp::Add);
  return items.results(slice(found[1], 0, 0, distinct), inverse, counts);
}

Values unique_consecutive(Value x, std::optional<int> axis) {
  Graph& graph = x.graph();
  const Items items(x, axis);
  const Value rows = items.rows();
  // A run starts at item 0, and at each item that differs from the one before it.
  const Value differs = reduce(ne(rows, embed(rows, rows, 0, 1)), ScalarOp::Or, {1});
  const Selection starts(differs | eq(iota(graph, differs.shape(), 0), 0));
  const Value firsts = starts.positions();
  const Value ends = embed(expand(size_value(graph, items.count()), firsts.shape()), firsts, 0, -1);
  // A rank counts the starts before an item, so inside a run it is one more than the run's index.
  return items.results(firsts, starts.ranks() - cast(~starts.mask(), DType::I64), ends - firsts);
}

}  // namespace

std::vector<Operator> unique_operators() {
  return {define("unique", unique), define("unique_consecutive", unique_consecutive)};
}

}  // namespace serried
