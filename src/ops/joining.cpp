#include "ops/joining.h"

#include "ops/creation.h"
#include "ops/lowering.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

void require_alike_but_along(int axis, Value a, Value b) {
  if (a.rank() != b.rank()) {
    a.graph().reject("ranks must match, but one is {} and the other is {}", a.rank(), b.rank());
  }
  for (const int other : other_axes({axis}, a.rank())) {
    a.graph().require_equal(
        a.extent(other), b.extent(other),
        "sizes off the joined axis must match, but one is {} and another is {}");
  }
}

Type concat_meta(const Node& node) {
  const int axis = node.get<int>("axis");
  const Value first = node.operands[0];
  Size length = 0;
  for (const Value piece : node.operands) {
    require_alike_but_along(axis, first, piece);
    length = length + piece.extent(axis);
  }
  return {first.dtype(), with_replaced(first.shape(), axis, length)};
}

void lower_concat(Lowering& lowering, Value value) {
  ExprPool& exprs = lowering.exprs();
  const int axis = value->get<int>("axis");
  Size start = 0;
  for (const Value piece : value->operands) {
    const Index index = lowering.open({piece.shape()});
    lowering.store(value, with_replaced(index, axis, exprs.add(index[axis], exprs.size(start))),
                   lowering.read(piece, index));
    start = start + piece.extent(axis);
  }
}

Value concat_derivative(Value result, int operand, Value cotangent) {
  const int axis = result->get<int>("axis");
  Size start = 0;
  for (const Value piece : first_n(result->operands, operand)) start = start + piece.extent(axis);
  return slice(cotangent, axis, start, result.operand(operand).extent(axis));
}

Type embed_meta(const Node& node) {
  require_alike_but_along(node.get<int>("axis"), node.operands[0], node.operands[1]);
  node.graph->require_at_most(1, node.get<Size>("step"), "the step must be at least {}, but is {}");
  return node.operands[0]->type;
}

Expr embed_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  using enum ScalarOp;
  ExprPool& exprs = lowering.exprs();
  const Value x = value.operand(1);
  const int axis = value->get<int>("axis");
  const auto& step = value->get<Size>("step");
  const Expr offset = exprs.sub(index[axis], exprs.size(value->get<Size>("start")));
  const Expr at = exprs.apply(Div, {offset, exprs.size(step)});
  Expr inside = exprs.apply(And, {exprs.apply(Le, {exprs.integer(0), offset}),
                                  exprs.apply(Lt, {at, exprs.size(x.extent(axis))})});
  if (step != 1) {
    inside = exprs.apply(And, {inside, exprs.apply(Eq, {exprs.mul(at, exprs.size(step)), offset})});
  }
  const Expr laid =
      lowering.read(x, with_replaced(index, axis, at), exprs.apply(And, {guard, inside}));
  return exprs.apply(Select, {inside, laid, lowering.read(value.operand(0), index, guard)});
}

Value embed_derivative(Value result, int operand, Value cotangent) {
  const Value none = zeros_like(result.operand(1));
  const int axis = result->get<int>("axis");
  const auto& start = result->get<Size>("start");
  const auto& step = result->get<Size>("step");
  if (operand == 0) return embed(cotangent, none, axis, start, step);
  // Only what is laid with a step of 1 is ever cut off.
  return step == 1 ? embed(none, cotangent, axis, 0 - start)
                   : slice(cotangent, axis, start, none.extent(axis), step);
}

Value cat(Graph& graph, Values pieces, int axis) {
  if (pieces.empty()) graph.reject("needs at least one tensor");
  const DType dtype = result_dtype(Operands(pieces.begin(), pieces.end()));
  const Value first = pieces[0];
  // As in PyTorch, an empty vector goes with tensors of any rank.
  std::erase_if(pieces, [](Value piece) { return piece.shape() == Shape{0}; });
  if (pieces.empty()) return cast(first, dtype);
  if (pieces[0].rank() == 0) graph.reject("a tensor of rank 0 has no axis to join along");
  return concat(map_each(pieces, [&](Value piece) { return cast(piece, dtype); }),
                checked_axis(pieces[0], axis));
}

Value stack(Graph& graph, const Values& pieces, int axis) {
  return cat(graph, map_each(pieces, [&](Value piece) { return unsqueeze(piece, axis); }), axis);
}

// `widths` has a pair for each axis, from the last one. A negative width cuts.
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
  return embed(base, cast(x, base.dtype()), axis, max(0, wrapped(start, base.extent(axis))), step);
}

Value select_scatter(Value base, Value x, int axis, const Size& position) {
  return slice_scatter(base, unsqueeze(x, axis), axis, checked_place(base, axis, position), 1);
}

}  // namespace

const Primitive kConcat{
    .name = "concat", .meta = concat_meta, .lower = lower_concat, .derivative = concat_derivative};
const Primitive kEmbed{
    .name = "embed", .meta = embed_meta, .formula = embed_formula, .derivative = embed_derivative};

Value concat(const Values& pieces, int axis) {
  return pieces.size() == 1 ? pieces[0] : pieces[0].graph().add(kConcat, pieces, {{"axis", axis}});
}

Value embed(Value base, Value x, int axis, const Size& start, const Size& step) {
  if (start == 0 && step == 1 && x.shape() == base.shape()) return x;
  return x.graph().add(kEmbed, {base, x}, {{"axis", axis}, {"start", start}, {"step", step}});
}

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
