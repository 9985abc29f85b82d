#include "primitives/joining.h"

#include "operators/registry.h"
#include "primitives/arithmetic.h"
#include "primitives/views.h"

namespace serried {
namespace {

Value cat(Graph& graph, Values pieces, int axis) {
  if (pieces.empty()) graph.reject("needs at least one tensor");
  const DType dtype = result_dtype(Operands(pieces.begin(), pieces.end()));
  const Value first = pieces[0];
  // As in PyTorch, a tensor of shape [0] may be concatenated with tensors of any rank.
  std::erase_if(pieces, [](Value piece) { return piece.shape() == Shape{0}; });
  if (pieces.empty()) return cast(first, dtype);
  if (pieces[0].rank() == 0) graph.reject("a tensor of rank 0 has no axis to join along");
  return concat(map_each(pieces, [&](Value piece) { return cast(piece, dtype); }),
                checked_axis(pieces[0], axis));
}

Value stack(Graph& graph, const Values& pieces, int axis) {
  return cat(graph, map_each(pieces, [&](Value piece) { return unsqueeze(piece, axis); }), axis);
}

// `widths` has a (before, after) pair for each padded axis, starting from the last axis, as in
// PyTorch. A negative width removes entries.
Value pad(Value x, const Shape& widths, const Operand& value) {
  if (widths.size() % 2 != 0 || count_of(widths) > 2 * x.rank()) {
    x.graph().reject("needs a pair of widths for each padded axis");
  }
  const Value filler = value.fitted_to(x.graph(), x.dtype());
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const int axis = x.rank() - 1 - static_cast<int>(pair);
    const Size& before = widths[2 * pair];
    const Size length = before + x.extent(axis) + widths[2 * pair + 1];
    x = embed(expand(filler, with_replaced(x.shape(), axis, length)), x, axis, before);
  }
  return x;
}

Value slice_scatter(Value base, Value x, int axis, const Size& start, const Size& step) {
  if (base.rank() == 0) base.graph().reject("a tensor of rank 0 has no axis to write along");
  axis = checked_axis(base, axis);
  return embed_inside(base, cast(x, base.dtype()), axis, slice_start(start, base.extent(axis)),
                      step);
}

Value select_scatter(Value base, Value x, int axis, const Size& position) {
  return slice_scatter(base, unsqueeze(x, axis), axis, checked_place(base, axis, position), 1);
}

}  // namespace

std::vector<Operator> joining_operators() {
  return {
      define("cat", cat),
      define("stack", stack),
      define("pad", pad),
      define("slice_scatter", slice_scatter),
      define("select_scatter", select_scatter),
  };
}

}  // namespace serried
