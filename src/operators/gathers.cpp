#include "primitives/gathers.h"

#include "operators/registry.h"
#include "primitives/creation.h"
#include "primitives/selection.h"
#include "primitives/views.h"

namespace serried {
namespace {

Value index_select(Value x, int axis, Value index) {
  const Value source = at_least_1d(x);
  const Value selected =
      gather(source, along_axis(source.shape(), checked_axis(x, axis), index, Negative::Refused));
  return x.rank() == 0 ? reshape(selected, {}) : selected;
}

Value gather_along(Value x, int axis, Value index) {
  x = at_least_1d(x);
  return reshape(
      gather(x, elementwise_along_axis(x.shape(), checked_axis(x, axis), at_least_1d(index))),
      index.shape());
}

Value index(Value x, const std::vector<std::optional<Value>>& indices) {
  const WithoutMasks plain(x, indices);
  return gather(plain.x, advanced(x.graph(), plain.x.shape(), plain.indices));
}

Value embedding(Value table, Value ids) {
  if (table.rank() != 2) table.graph().reject("the table must be a matrix");
  return gather(table,
                rows_at(table.shape(), checked_position(ids, table.extent(0), Negative::Refused)));
}

Value flip(Value x, const Axes& axes) {
  if (x.rank() == 0) return x;
  for (int axis : axes) {
    axis = checked_axis(x, axis);
    const Value mirrored = (x.extent(axis) - 1) - iota(x.graph(), x.shape(), axis);
    x = gather(x, {x.shape(), with_replaced(axes_from(0, x.rank()), axis, kNoAxis), {mirrored}});
  }
  return x;
}

}  // namespace

std::vector<Operator> gather_operators() {
  return {
      define("index_select", index_select), define("gather", gather_along), define("index", index),
      define("embedding", embedding),       define("flip", flip),
  };
}

}  // namespace serried
