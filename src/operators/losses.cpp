#include "operators/registry.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

namespace serried {
namespace {

using OptionalValue = std::optional<Value>;

bool averages(const Graph& graph, const std::string& reduction) {
  if (reduction != "none" && reduction != "mean" && reduction != "sum") {
    graph.reject("the reduction must be none, mean or sum, not '{}'", reduction);
  }
  return reduction == "mean";
}

/// The class labels for a tensor of scores. The classes are along axis 1 of the scores, or along
/// axis 0 if that is the only one.
struct Labels {
  Labels(Value scores, Value given, const OptionalValue& class_weights, const Size& ignored)
      : axis(scores.rank() > 1 ? 1 : 0),
        others(other_axes({axis}, scores.rank())),
        counted(given),
        classes(given),
        weights(given) {
    Graph& graph = scores.graph();
    if (scores.rank() == 0 || !is_integer(given.dtype()))
      graph.reject("needs scores for each class, and integer labels");
    const Shape shape = picked(scores.shape(), others);
    const Value labels =
        cast(shape.empty() ? reshape(given, {}) : expand(given, shape), DType::I64);
    const DType dtype = widened(scores.dtype());
    counted = ne(labels, ignored);
    classes = checked_position(where(counted, labels, 0), scores.extent(axis), Negative::Refused);
    weights = cast(counted, dtype);
    if (!class_weights) return;
    const Value table = expand(cast(*class_weights, dtype), {scores.extent(axis)});
    weights = where(counted, gather(table, rows_at(table.shape(), classes)), 0);
  }

  int axis;  // the class axis of the scores
  Axes others;
  Value counted;  // whether each label differs from the ignored one
  Value classes;  // the checked labels, with 0 in place of an ignored one
  Value weights;  // the weight of each label, which is 0 for an ignored one
};

/// Returns the loss and the total weight of the labels. As in PyTorch, the total is 0 for a batch
/// that is not reduced.
Values nll_loss(Value scores, Value given, const OptionalValue& class_weights,
                const std::string& reduction, const Size& ignored) {
  const Labels labels(scores, given, class_weights, ignored);
  const bool is_mean = averages(scores.graph(), reduction);
  Axes follows = axes_from(0, scores.rank() - 1);
  follows.insert(follows.begin() + labels.axis, kNoAxis);
  const Value score = gather(scores, {labels.classes.shape(), follows, {labels.classes}});
  const Value losses =
      where(labels.counted, -cast(score, labels.weights.dtype()) * labels.weights, 0);
  const auto total = [](Value x) { return reduce(x, ScalarOp::Add, axes_from(0, x.rank())); };
  const auto narrow = [&](Value x) { return cast(x, scores.dtype()); };
  if (reduction == "none" && scores.rank() > 1)
    return {narrow(losses), narrow(size_value(scores.graph(), 0))};
  const Value weight = total(labels.weights);
  return {narrow(is_mean ? total(losses) / weight : total(losses)), narrow(weight)};
}

Value nll_loss_backward(Value gradient, Value scores, Value given,
                        const OptionalValue& class_weights, const std::string& reduction,
                        const Size& ignored, Value total_weight) {
  const Labels labels(scores, given, class_weights, ignored);
  const DType dtype = labels.weights.dtype();
  gradient = cast(gradient, dtype);
  if (averages(scores.graph(), reduction)) gradient = gradient / cast(total_weight, dtype);
  const Value each = where(labels.counted, -gradient * labels.weights, 0);
  const auto across = [&](Value x) { return arrange(x, labels.others, scores.shape()); };
  const Value is_label =
      eq(iota(scores.graph(), scores.shape(), labels.axis), across(labels.classes));
  return cast(where(is_label, across(each), 0), scores.dtype());
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {define("nll_loss", nll_loss), define("nll_loss_backward", nll_loss_backward)};
}

}  // namespace serried
