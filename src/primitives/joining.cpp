#include "primitives/joining.h"

#include "cost/effort.h"
#include "graph/lowering.h"
#include "primitives/algorithms.h"
#include "primitives/creation.h"
#include "primitives/views.h"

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

Size length_of(const Values& pieces, int axis) {
  return sum_of(map_each(pieces, [&](Value piece) { return piece.extent(axis); }));
}

Type concat_meta(const Node& node) {
  const int axis = node.get(attr::kAxis);
  const Value first = node.operands[0];
  for (const Value piece : node.operands) require_alike_but_along(axis, first, piece);
  return {first.dtype(), with_replaced(first.shape(), axis, length_of(node.operands, axis))};
}

// A piece that is not in memory needs a stage in any case, which may as well write it in its place.
bool has_many_pieces(const Lowering& lowering, Value value) {
  const auto is_in_memory = [&](Value piece) {
    return lowering.is_stored(as_arranged(piece).core);
  };
  const auto is_unknown = [&](Value piece) {
    return !piece.extent(value->get(attr::kAxis)).as_constant();
  };
  return std::ranges::count_if(value->operands, is_in_memory) > effort::kMostJoinedStages ||
         std::ranges::count_if(value->operands, is_unknown) > effort::kMostJoinedLengths;
}

void lower_concat(Lowering& lowering, Value value) {
  ExprPool& exprs = lowering.exprs();
  const int axis = value->get(attr::kAxis);
  if (lowering.capabilities().has_every_algorithm && has_many_pieces(lowering, value)) {
    AlgorithmCall call = step_for(lowering, Algorithm::Concatenate, value);
    call.size = axis;
    return lowering.add_step(std::move(call));
  }
  Size start = 0;
  for (const Value piece : value->operands) {
    const Index index = lowering.open({piece.shape()});
    lowering.store(value, with_replaced(index, axis, exprs.add(index[axis], exprs.size(start))),
                   lowering.read(piece, index));
    start = start + piece.extent(axis);
  }
}

Value concat_derivative(Value result, int operand, Value cotangent) {
  const int axis = result->get(attr::kAxis);
  const Size start = length_of(first_n(result->operands, operand), axis);
  return slice(cotangent, axis, start, result.operand(operand).extent(axis));
}

Type embed_meta(const Node& node) {
  require_alike_but_along(node.get(attr::kAxis), node.operands[0], node.operands[1]);
  node.graph->require_at_most(1, node.get(attr::kStep), "the step must be at least {}, but is {}");
  return node.operands[0]->type;
}

Expr embed_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  using enum ScalarOp;
  ExprPool& exprs = lowering.exprs();
  const Value x = value.operand(1);
  const int axis = value->get(attr::kAxis);
  // Whole steps are counted from 0 rather than from the start. A back end can then split the loop
  // into steps and the places within one, and load `x` in vectors.
  const Size& step = value->get(attr::kStep);
  const Size& start = value->get(attr::kStart);
  const Size skipped = floor_div(start, step);
  const Expr at = exprs.sub(exprs.apply(Div, {index[axis], exprs.size(step)}), exprs.size(skipped));
  Expr inside = exprs.apply(And, {exprs.apply(Le, {exprs.integer(0), at}),
                                  exprs.apply(Lt, {at, exprs.size(x.extent(axis))})});
  const Expr laid =
      lowering.read(x, with_replaced(index, axis, at), exprs.apply(And, {guard, inside}));
  if (step != 1) {
    const Expr place = exprs.apply(Rem, {index[axis], exprs.size(step)});
    inside =
        exprs.apply(And, {inside, exprs.apply(Eq, {place, exprs.size(start - skipped * step)})});
  }
  return exprs.apply(Select, {inside, laid, lowering.read(value.operand(0), index, guard)});
}

Value embed_derivative(Value result, int operand, Value cotangent) {
  const Value none = zeros_like(result.operand(1));
  const int axis = result->get(attr::kAxis);
  const auto& start = result->get(attr::kStart);
  const auto& step = result->get(attr::kStep);
  if (operand == 0) return embed(cotangent, none, axis, start, step);
  // With a step of 1, part of `x` may lie outside `base`, and `embed` gives that part a zero
  // gradient. With other steps all of `x` lies inside, so a slice suffices.
  return step == 1 ? embed(none, cotangent, axis, 0 - start)
                   : slice(cotangent, axis, start, none.extent(axis), step);
}

Value add_embed(Value base, Value x, int axis, const Size& start, const Size& step,
                Attributes more) {
  if (start == 0 && step == 1 && x.shape() == base.shape()) return x;
  more.insert({attr::kAxis(axis), attr::kStart(start), attr::kStep(step)});
  return x.graph().add(kEmbed, {base, x}, std::move(more));
}

}  // namespace

const Primitive kConcat{
    .name = "concat", .meta = concat_meta, .lower = lower_concat, .derivative = concat_derivative};
const Primitive kEmbed{
    .name = "embed", .meta = embed_meta, .formula = embed_formula, .derivative = embed_derivative};

Value concat(const Values& pieces, int axis) {
  return pieces.size() == 1 ? pieces[0]
                            : pieces[0].graph().add(kConcat, pieces, {attr::kAxis(axis)});
}

Value embed(Value base, Value x, int axis, const Size& start, const Size& step) {
  return add_embed(base, x, axis, start, step, {});
}

Value embed_inside(Value base, Value x, int axis, const Size& start, const Size& step) {
  require_alike_but_along(axis, base, x);
  // The slice is dead, but its requirements stay.
  slice(base, axis, start, x.extent(axis), step);
  return add_embed(base, x, axis, start, step, {attr::kInside(true)});
}

}  // namespace serried
