#include "primitives/selection.h"

#include "operators/registry.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

Value as_mask(Value mask) {
  if (mask.dtype() != DType::Bool)
    mask.graph().reject("the mask must be bool, not {}", name_of(mask.dtype()));
  return mask;
}

Value nonzero(Value x) {
  if (x.rank() == 0)
    return expand(size_value(x.graph(), 0), {nonzero_coordinates(flattened(x))[0].extent(0), 0});
  return concat(map_each(nonzero_coordinates(x), [](Value along) { return unsqueeze(along, 1); }),
                1);
}

Value masked_select(Value x, Value mask) {
  const Shape shape = broadcast_shape({x, as_mask(mask)});
  const Value flat = flattened(expand(x, shape));
  return gather(flat, rows_at(flat.shape(), Selection(flattened(expand(mask, shape))).positions()));
}

Value masked_scatter(Value base, Value mask, Value source) {
  const Shape shape = broadcast_shape({base, as_mask(mask)});
  const Selection selection(flattened(expand(mask, shape)));
  base.graph().require_at_most(selection.count(), product(source.shape()),
                               "the mask selects {} elements, but the source has only {}");
  const Value used = slice(flattened(source), 0, 0, selection.count());
  return where(mask, reshape(selection.spread(used, 0), shape), base);
}

Value masked_scatter_backward(Value gradient, Value mask, const Shape& source_shape) {
  const Value none = zeros(gradient.graph(), {product(source_shape)}, gradient.dtype());
  return reshape(embed(none, masked_select(gradient, mask), 0, 0), source_shape);
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      define("nonzero", nonzero),
      define("masked_select", masked_select),
      define("masked_scatter", masked_scatter),
      define("masked_scatter_backward", masked_scatter_backward),
  };
}

}  // namespace serried
