#include "primitives/windows.h"

#include "graph/lowering.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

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
  const int axis = node.get(attr::kAxis);
  const auto& size = node.get(attr::kSize);
  const Size windows = window_count(*node.graph, x.extent(axis), size, node.get(attr::kStep));
  return {x.dtype(), concatenated(with_replaced(x.shape(), axis, windows), {size})};
}

Expr unfold_formula(Lowering& lowering, Value value, const Index& index, Expr guard) {
  ExprPool& exprs = lowering.exprs();
  const int axis = value->get(attr::kAxis);
  const Expr at =
      exprs.add(exprs.mul(index[axis], exprs.size(value->get(attr::kStep))), index.back());
  return lowering.read(value.operand(0), with_replaced(first_n(index, index.size() - 1), axis, at),
                       guard);
}

/// Computes the gradient of `unfold`. Each input position gathers from the windows that contain it
/// and sums the results, so no scatter is needed.
class UnfoldGradient {
 public:
  UnfoldGradient(Value gradient, const Shape& shape, int axis, const Size& size, const Size& step)
      : graph_(gradient.graph()),
        shape_(shape),
        axis_(axis),
        size_(size),
        step_(step),
        windows_(window_count(graph_, shape[axis], size, step)),
        gradient_(expand(gradient, concatenated(with_replaced(shape, axis, windows_), {size}))) {}

  Value folded() const {
    // This is the greatest number of windows that overlap at one position.
    const Size overlaps = floor_div(size_ + step_ - 1, step_);
    return estimate(windows_, graph_.hints) < estimate(overlaps, graph_.hints)
               ? by_windows()
               : by_overlaps(overlaps);
  }

 private:
  // Writes each position as `stretch * step + phase`, which avoids a division. For each overlap,
  // the position lies in window `stretch - overlap`, at the offset `overlap * step + phase`.
  Value by_overlaps(const Size& overlaps) const {
    const Size stretches = floor_div(shape_[axis_] + step_ - 1, step_);
    const Shape domain = with_axis_as({overlaps, stretches, step_});
    const Value overlap = iota(graph_, domain, axis_);
    const Value window = iota(graph_, domain, axis_ + 1) - overlap;
    const Value within = overlap * step_ + iota(graph_, domain, axis_ + 2);
    Value valid = (window >= 0) & (window < windows_);
    if (overlaps * step_ != size_) valid = valid & (within < size_);
    return slice(reshape(summed(valid, window, within), with_axis_as({stretches * step_})), axis_,
                 0, shape_[axis_]);
  }

  // If there are fewer windows than overlaps, it is cheaper for each position to test every window.
  Value by_windows() const {
    const Shape domain = with_axis_as({windows_, shape_[axis_]});
    const Value window = iota(graph_, domain, axis_);
    const Value within = iota(graph_, domain, axis_ + 1) - window * step_;
    return summed((within >= 0) & (within < size_), window, within);
  }

  Shape with_axis_as(const Shape& axes) const {
    return concatenated(concatenated(first_n(shape_, axis_), axes), from_nth(shape_, axis_ + 1));
  }

  Value summed(Value valid, Value window, Value within) const {
    const int after = count_of(shape_) - axis_ - 1;
    const Axes follows =
        concatenated(concatenated(axes_from(0, axis_), {kNoAxis}),
                     concatenated(axes_from(window.rank() - after, after), {kNoAxis}));
    const Value terms =
        gather_where(valid, gradient_, {window.shape(), follows, {window, within}}, true);
    return cast(wide_reduce(terms, ScalarOp::Add, {axis_}, false), gradient_.dtype());
  }

  Graph& graph_;
  Shape shape_;
  int axis_;
  Size size_;
  Size step_;
  Size windows_;
  Value gradient_;
};

Value unfold_derivative(Value result, int /*operand*/, Value cotangent) {
  return unfold_backward(cotangent, result.operand(0).shape(), result->get(attr::kAxis),
                         result->get(attr::kSize), result->get(attr::kStep));
}

}  // namespace

const Primitive kUnfold{.name = "unfold",
                        .meta = unfold_meta,
                        .formula = unfold_formula,
                        .derivative = unfold_derivative};

Value unfold(Value x, int axis, const Size& size, const Size& step) {
  const Attributes attributes{attr::kAxis(checked_axis(x, axis)), attr::kSize(size),
                              attr::kStep(step)};
  const Value windows = x.graph().add(kUnfold, {at_least_1d(x)}, attributes);
  return x.rank() == 0 ? reshape(windows, {size}) : windows;
}

Value unfold_backward(Value gradient, const Shape& shape, int axis, const Size& size,
                      const Size& step) {
  if (shape.empty())
    return cast(wide_reduce(gradient, ScalarOp::Add, {0}, false), gradient.dtype());
  return UnfoldGradient(gradient, shape, checked_axis(gradient.graph(), axis, count_of(shape)),
                        size, step)
      .folded();
}

}  // namespace serried
