#include "primitives/views.h"

#include <numeric>

#include "core/limits.h"
#include "graph/lowering.h"
#include "primitives/creation.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/windows.h"

namespace serried {
namespace {

constexpr std::string_view kSizesDiffer = "sizes must match, but one is {} and the other is {}";

/// The axes whose extent is not known to be 1.
Axes non_unit_axes(const Shape& shape) {
  Axes axes = axes_from(0, count_of(shape));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

Axes identity_axes(const Shape& shape) {
  Axes axes(shape.size(), kNoAxis);
  for (const int axis : non_unit_axes(shape)) axes[axis] = axis;
  return axes;
}

Type arrange_meta(const Node& node) {
  const Value x = node.operands[0];
  const auto& shape = node.get(attr::kShape);
  const auto& axes = node.get(attr::kAxes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.graph->require_equal(x.extent(axis), axes[axis] == kNoAxis ? 1 : shape[axes[axis]],
                              kSizesDiffer);
  }
  for (const Size& extent : shape) {
    const auto symbol = extent.as_symbol();
    if (symbol && !node.graph->symbols[*symbol].is_signed) continue;
    node.graph->require_at_most(0, extent, "a size must be at least {}, but is {}");
  }
  return {x.dtype(), shape};
}

Expr arrange_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  const Index source = map_each(value->get(attr::kAxes), [&](int axis) {
    return axis == kNoAxis ? lowering.exprs().integer(0) : index[axis];
  });
  return lowering.read(value.operand(0), source, guard);
}

Value arrange_derivative(Value result, int /*operand*/, Value cotangent) {
  const auto& axes = result->get(attr::kAxes);
  const Value sum = wide_reduce(cotangent, ScalarOp::Add, other_axes(axes, result.rank()), true);
  const Axes back = map_each(axes_from(0, result.rank()), [&](int axis) {
    return contains(axes, axis) ? place_of(axis, axes) : kNoAxis;
  });
  return arrange(sum, back, result.operand(0).shape());
}

Type reshape_meta(const Node& node) {
  const auto& shape = node.get(attr::kShape);
  node.graph->require_equal(product(node.operands[0].shape()), product(shape),
                            "{} elements do not fill a shape of {}");
  return {node.operands[0].dtype(), shape};
}

// The lengths of the shortest prefixes of `a` and `b` that have the same number of elements. For
// example, [6, 4] and [2, 3, 4] give {1, 2}.
std::pair<int, int> shortest_match(const Shape& a, const Shape& b) {
  for (int i = 1; i < count_of(a); ++i) {
    for (int j = 1; j < count_of(b); ++j) {
      const Size elements = product(first_n(a, i));
      if (elements == product(first_n(b, j)) && elements != 0) return {i, j};
    }
  }
  return {count_of(a), count_of(b)};
}

// The axes are matched in groups with equal numbers of elements, and the index is flattened and
// unflattened within each group. So only axes that are merged cost a division.
Expr reshape_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const Value x = value.operand(0);
  Index source(x.rank(), exprs.integer(0));
  Axes from = non_unit_axes(x.shape());
  Axes to = non_unit_axes(value.shape());
  while (!from.empty()) {
    const auto [inner, outer] = shortest_match(picked(x.shape(), from), picked(value.shape(), to));
    Expr flat = exprs.integer(0);
    for (const int axis : first_n(to, outer)) {
      flat = exprs.add(exprs.mul(flat, exprs.size(value.extent(axis))), index[axis]);
    }
    for (int i = inner - 1; i > 0; --i) {
      const Expr extent = exprs.size(x.extent(from[i]));
      source[from[i]] = exprs.apply(ScalarOp::Rem, {flat, extent});
      flat = exprs.apply(ScalarOp::Div, {flat, extent});
    }
    source[from[0]] = flat;
    from = from_nth(from, inner);
    to = from_nth(to, outer);
  }
  return lowering.read(x, source, guard);
}

Value reshape_derivative(Value result, int /*operand*/, Value cotangent) {
  return reshape(cotangent, result.operand(0).shape());
}

Type slice_meta(const Node& node) {
  const Value x = node.operands[0];
  const int axis = node.get(attr::kAxis);
  const auto& start = node.get(attr::kStart);
  const auto& length = node.get(attr::kLength);
  const auto& step = node.get(attr::kStep);
  node.graph->require_at_most(1, step, "the step must be at least {}, but is {}");
  node.graph->require_at_most(0, start, "the start must be at least {}, but is {}");
  node.graph->require_at_most(0, length, "the length must be at least {}, but is {}");
  // An empty slice may start anywhere, so its end counts as 0 unless it is known to fit.
  const Size end = start + (length - 1) * step + 1;
  const bool fits = (x.extent(axis) - end).as_constant().value_or(-1) >= 0;
  node.graph->require_at_most(fits ? end : min(length, 1) * end, x.extent(axis),
                              "the slice needs {} elements, but the axis has {}");
  return {x.dtype(), with_replaced(x.shape(), axis, length)};
}

Expr slice_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const int axis = value->get(attr::kAxis);
  const Expr at = exprs.add(exprs.mul(index[axis], exprs.size(value->get(attr::kStep))),
                            exprs.size(value->get(attr::kStart)));
  return lowering.read(value.operand(0), with_replaced(index, axis, at), guard);
}

Value slice_derivative(Value result, int /*operand*/, Value cotangent) {
  return embed(zeros_like(result.operand(0)), cotangent, result->get(attr::kAxis),
               result->get(attr::kStart), result->get(attr::kStep));
}

}  // namespace

const Primitive kArrange{.name = "arrange",
                         .meta = arrange_meta,
                         .formula = arrange_formula,
                         .derivative = arrange_derivative};
const Primitive kReshape{.name = "reshape",
                         .meta = reshape_meta,
                         .formula = reshape_formula,
                         .derivative = reshape_derivative};
const Primitive kSlice{
    .name = "slice", .meta = slice_meta, .formula = slice_formula, .derivative = slice_derivative};

Arranged as_arranged(Value x) {
  if (x.is(kArrange)) return {x.operand(0), x->get(attr::kAxes)};
  return {x, identity_axes(x.shape())};
}

Value arrange(Value x, Axes axes, const Shape& shape) {
  Graph& graph = x.graph();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis] != kNoAxis && graph.broadcasts(x.extent(axis), shape[axes[axis]]))
      axes[axis] = kNoAxis;
  }
  // The direct node is added first so that its meta rule checks the arguments. Nested arrangements
  // are then composed into one, so that equal views become the same node.
  const Value direct = graph.add(kArrange, {x}, {attr::kAxes(axes), attr::kShape(shape)});
  auto [core, core_axes] = as_arranged(x);
  for (int& axis : core_axes) axis = axis == kNoAxis ? kNoAxis : axes[axis];
  if (shape == core.shape() && core_axes == identity_axes(shape)) return core;
  return core == x ? direct
                   : graph.add(kArrange, {core}, {attr::kAxes(core_axes), attr::kShape(shape)});
}

Value restricted(Value x, const Axes& kept) {
  auto [core, axes] = as_arranged(x);
  for (int& axis : axes) axis = contains(kept, axis) ? place_of(axis, kept) : kNoAxis;
  return arrange(core, axes, picked(x.shape(), kept));
}

Value expand(Value x, const Shape& shape) {
  const int added = count_of(shape) - x.rank();
  if (added < 0) {
    x.graph().reject("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  }
  return arrange(x, axes_from(added, x.rank()), shape);
}

Value permute(Value x, const Axes& order) {
  const Axes axes = map_each(order, [&](int axis) { return checked_axis(x, axis); });
  if (!std::ranges::is_permutation(axes, axes_from(0, x.rank()))) {
    x.graph().reject("the order must name each of the {} axes once", x.rank());
  }
  return restricted(x, axes);
}

Value unsqueeze(Value x, int axis) {
  axis = checked_axis(x.graph(), axis, x.rank() + 1);
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return arrange(x, other_axes({axis}, x.rank() + 1), shape);
}

Value reshape(Value x, const Shape& shape) {
  // The direct node is added first so that its meta rule checks the sizes. A reshape that only adds
  // or removes axes of extent 1 then becomes an `arrange`.
  const Value direct = x.graph().add(kReshape, {x}, {attr::kShape(shape)});
  while (keeps_element_order(x)) x = x.operand(0);
  if (const Value core = as_arranged(x).core; core.rank() == 0) return expand(core, shape);

  const Axes from = non_unit_axes(x.shape());
  const Axes to = non_unit_axes(shape);
  if (picked(x.shape(), from) != picked(shape, to)) {
    return x == direct.operand(0) ? direct : x.graph().add(kReshape, {x}, {attr::kShape(shape)});
  }
  return arrange(restricted(x, from), to, shape);
}

Value slice(Value x, int axis, const Size& start, const Size& length, const Size& step) {
  if (x.rank() == 0) x.graph().reject("a tensor of rank 0 has no axis to slice");
  axis = checked_axis(x, axis);
  if (start == 0 && step == 1 && length == x.extent(axis)) return x;
  const Value sliced = x.graph().add(
      kSlice, {x},
      {attr::kAxis(axis), attr::kStart(start), attr::kLength(length), attr::kStep(step)});
  const Arranged arranged = as_arranged(x);
  if (arranged.varies_along(axis)) return sliced;
  return arrange(arranged.core, arranged.axes, sliced.shape());
}

std::pair<Size, Size> resolve_slice(const Size& extent, const Size& start,
                                    const std::optional<Size>& stop, const Size& step,
                                    const std::function<bool(const Size&)>& is_count) {
  const auto placed = [&](const Size& at) { return is_count(at) ? at : wrapped(at, extent); };
  const auto not_negative = [&](const Size& size) { return is_count(size) ? size : max(0, size); };
  const Size first = is_count(start) ? start : slice_start(start, extent);
  // An open-ended slice may arrive with a huge integer as its stop, on which arithmetic would
  // overflow.
  const bool runs_to_end = !stop || stop->as_constant().value_or(0) >= kFarthestBound;
  const Size last = runs_to_end ? extent : min(placed(*stop), extent);
  return {first, floor_div(not_negative(last - first) + step - 1, step)};
}

bool is_view(Value value) {
  return value.is(kArrange) || value.is(kReshape) || value.is(kSlice) || value.is(kUnfold);
}

bool keeps_element_order(Value view) {
  if (!view.is(kArrange)) return view.is(kReshape);
  Axes axes = view->get(attr::kAxes);
  std::erase(axes, kNoAxis);
  return axes == non_unit_axes(view.shape());
}

Shape broadcast_shape(const Values& values) {
  Shape shape;
  for (const Value value : values) {
    while (count_of(shape) < value.rank()) shape.insert(shape.begin(), 1);
    for (int back = 1; back <= value.rank(); ++back) {
      Size& extent = shape[shape.size() - back];
      const Size& own = value.extent(value.rank() - back);
      if (value.graph().broadcasts(extent, own)) extent = own;
    }
  }
  return shape;
}

Size checked_place(Value x, int axis, const Size& position) {
  const Size extent = at_least_1d(x).extent(checked_axis(x, axis));
  x.graph().require_index(position, extent);
  return wrapped(position, extent);
}

int checked_axis(const Graph& graph, int axis, int rank) {
  const int count = std::max(rank, 1);
  if (axis < -count || axis >= count)
    graph.reject("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Axes axes_from(int first, int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes other_axes(const Axes& axes, int rank) {
  Axes others = axes_from(0, rank);
  std::erase_if(others, [&](int axis) { return contains(axes, axis); });
  return others;
}

Value assume_shape(Value x, const Shape& shape) {
  x.graph().require_equal(x.rank(), count_of(shape),
                          "the result has rank {} where {} was expected");
  for (int axis = 0; axis < x.rank(); ++axis)
    x.graph().require_equal(x.extent(axis), shape[axis], kSizesDiffer);
  return expand(x, shape);
}

}  // namespace serried
