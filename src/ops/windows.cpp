#include "ops/windows.h"

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gathers.h"
#include "ops/lowering.h"
#include "ops/reductions.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

Size window_count(Graph& graph, const Size& extent, const Size& size, const Size& step) {
  graph.require_at_most(1, step, "the step must be at least {}, but is {}");
  graph.require_at_most(0, size, "the window's size must be at least {}, but is {}");
  graph.require_at_most(size, extent, "a window of {} does not fit on an axis of {}");
  return floor_div(extent - size, step) + 1;
}

Type unfold_meta(const Node& node) {
  const Value x = node.operands[0];
  const int axis = node.get<int>("axis");
  const auto& size = node.get<Size>("size");
  const Size windows = window_count(*node.graph, x.extent(axis), size, node.get<Size>("step"));
  return {x.dtype(), concatenated(with_replaced(x.shape(), axis, windows), {size})};
}

Expr unfold_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const int axis = value->get<int>("axis");
  const Expr at =
      exprs.add(exprs.mul(index[axis], exprs.size(value->get<Size>("step"))), index.back());
  return lowering.read(value.operand(0), with_replaced(first_n(index, index.size() - 1), axis, at),
                       guard);
}

Value unfold(Value x, int axis, const Size& size, const Size& step) {
  const Attributes attributes{{"axis", checked_axis(x, axis)}, {"size", size}, {"step", step}};
  const Value windows = x.graph().add(kUnfold, {at_least_1d(x)}, attributes);
  return x.rank() == 0 ? reshape(windows, {size}) : windows;
}

// Position `stretch * step + phase` lies in the windows `stretch - lap`, at `lap * step + phase`.
Value unfold_backward(Value gradient, const Shape& input_shape, int axis, const Size& size,
                      const Size& step) {
  Graph& graph = gradient.graph();
  if (input_shape.empty())
    return cast(wide_reduce(gradient, ScalarOp::Add, {0}, false), gradient.dtype());
  const int rank = count_of(input_shape);
  axis = checked_axis(graph, axis, rank);
  const Size& extent = input_shape[axis];
  const Size windows = window_count(graph, extent, size, step);
  gradient = expand(gradient, concatenated(with_replaced(input_shape, axis, windows), {size}));

  const Size laps = floor_div(size + step - 1, step);
  const Size stretches = floor_div(extent + step - 1, step);
  Shape domain = with_replaced(input_shape, axis, step);
  domain.insert(domain.begin() + axis, {laps, stretches});
  const Value lap = iota(graph, domain, axis);
  const Value window = iota(graph, domain, axis + 1) - lap;
  const Value within = lap * step + iota(graph, domain, axis + 2);
  Value valid = (window >= 0) & (window < windows);
  if (laps * step != size) valid = valid & (within < size);

  const Axes follows = concatenated(concatenated(axes_from(0, axis), {kNoAxis}),
                                    concatenated(axes_from(axis + 3, rank - axis - 1), {kNoAxis}));
  const Value terms = gather_where(valid, gradient, {domain, follows, {window, within}}, true);
  const Value sum = cast(wide_reduce(terms, ScalarOp::Add, {axis}, false), gradient.dtype());
  return slice(reshape(sum, with_replaced(input_shape, axis, stretches * step)), axis, 0, extent);
}

}  // namespace

const Primitive kUnfold{.name = "unfold", .meta = unfold_meta, .formula = unfold_formula};

std::vector<Operator> window_operators() {
  return {define("unfold", unfold), define("unfold_backward", unfold_backward)};
}

}  // namespace serried
