#include "compiler/lift_selections.h"

#include <map>
#include <ranges>

#include "graph/copier.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gathers.h"
#include "ops/joining.h"
#include "ops/reductions.h"
#include "ops/selection.h"
#include "ops/views.h"

namespace serried {
namespace {

constexpr int kDeepest = 500;  // bounds the recursion
// In values for each element. A selection that feeds much more work than it reads is compacted.
constexpr double kMostGrowth = 8;

/// Whether `value` compacts or ranks the selection of that count.
bool belongs_to(Value value, const Size& count) {
  return (value.is(kCompact) || value.is(kRank)) && value->get<Size>("count") == count;
}

/// Turns values with an entry for each selected element into values with one for every element.
class Lifter {
 public:
  Lifter(Value mask, Size count) : mask_(mask), count_(std::move(count)) {}

  /// What to compute in place of `value`, if that ends a use of the selection.
  std::optional<Value> replacement(Value value) {
    if (value.is(kReduce)) return reduced_in_place(value);
    const auto axis = value.is(kGather) ? axis_read_by(value, kRank) : std::nullopt;
    const auto source = axis ? lifted(value.operand(0), *axis) : std::nullopt;
    if (!source) return std::nullopt;
    widest_touched_ = std::max(widest_touched_, width_of(*source));
    return where(value.operand(1), in_domain_of(value, *source, value.shape()),
                 Scalar::of_integer(0, value.dtype()));
  }

  bool pays() const { return widest_computed_ <= kMostGrowth * widest_touched_; }

 private:
  double width_of(Value lifted) const {
    const auto& hints = lifted.graph().hints;
    return estimate(lifted.shape(), hints) / estimate(mask_.shape(), hints);
  }

  // The axis of a gather's source, if that is the only indexed one, and by this selection.
  std::optional<int> axis_read_by(Value gather, const Primitive& primitive) const {
    const Value core = as_arranged(gather->operands.back()).core;
    if (gather->operands.size() != 3 || !core.is(primitive) || !belongs_to(core, count_)) return {};
    const auto& follows = gather->get<Axes>("follows");
    return std::ranges::find(follows, kNoAxis) - follows.begin();
  }

  // The gather's source, with its indexed axis along that of the positions.
  static Value in_domain_of(Value gather, Value source, const Shape& domain) {
    Axes axes = gather->get<Axes>("follows");
    *std::ranges::find(axes, kNoAxis) = as_arranged(gather->operands.back()).axes[0];
    return arrange(source, axes, domain);
  }

  std::optional<Value> reduced_in_place(Value reduction) {
    const auto op = reduction->get<ScalarOp>("op");
    const auto& axes = reduction->get<Axes>("axes");
    for (const int axis : axes) {
      if (const auto terms = lifted(reduction.operand(0), axis)) {
        const Value selected = arrange(mask_, {axis}, terms->shape());
        return reduce(where(selected, *terms, identity_of(op, terms->dtype())), op, axes);
      }
    }
    return std::nullopt;
  }

  std::optional<Value> lifted(Value x, int axis) {
    if (x.extent(axis) != count_ || depth_ > kDeepest) return std::nullopt;
    const auto known = lifted_.find({x->id, axis});
    if (known != lifted_.end()) return known->second;
    ++depth_;
    const auto result = lift(x, axis, with_replaced(x.shape(), axis, mask_.extent(0)));
    --depth_;
    double& widest = x.is(kGather) ? widest_touched_ : widest_computed_;
    if (result) widest = std::max(widest, width_of(*result));
    return lifted_[{x->id, axis}] = result;
  }

  std::optional<Value> lift(Value x, int axis, const Shape& shape) {
    if (x.is(kCompact) && belongs_to(x, count_)) return iota(x.graph(), shape, 0);
    if (x.is(kGather)) return lift_gather(x, axis, shape);
    if (x.is(kArrange)) {
      const auto [core, axes] = as_arranged(x);
      const auto place = std::ranges::find(axes, axis);
      const auto inner =
          place == axes.end() ? core : lifted(core, static_cast<int>(place - axes.begin()));
      return inner ? std::optional(arrange(*inner, axes, shape)) : std::nullopt;
    }

    const bool along_another = (x.is(kSlice) || x.is(kEmbed) || x.is(kConcat) || x.is(kScan)) &&
                               x->get<int>("axis") != axis;
    const bool keeps_rows = x.is(kReshape) && axis == 0 && x.operand(0).rank() > 0;
    if (!x.is(kMap) && !x.is(kReduce) && !along_another && !keeps_rows) return std::nullopt;
    if (x.is(kReduce)) axis = other_axes(x->get<Axes>("axes"), x.operand(0).rank())[axis];
    Values operands;
    for (const Value operand : x->operands) {
      const auto inner = lifted(operand, axis);
      if (!inner) return std::nullopt;
      operands.push_back(*inner);
    }
    const Origin outer = std::exchange(x.graph().origin, x->origin);
    const Value result = rebuilt(x, operands, shape);
    x.graph().origin = outer;
    return result;
  }

  static Value rebuilt(Value x, const Values& operands, const Shape& shape) {
    if (x.is(kReshape)) return reshape(operands[0], shape);
    if (!x.is(kMap)) return x.graph().add(*x->primitive, operands, x->attributes);
    const auto op = x->get<ScalarOp>("op");
    return op == ScalarOp::Cast ? cast(operands[0], x.dtype()) : map(op, operands);
  }

  std::optional<Value> lift_gather(Value gather, int axis, const Shape& shape) const {
    const bool selects = axis_read_by(gather, kCompact) &&
                         as_arranged(gather->operands.back()).axes[0] == axis &&
                         !contains(gather->get<Axes>("follows"), axis) &&
                         as_constant(gather.operand(1)) == Scalar::of_bool(true);
    return selects ? std::optional(in_domain_of(gather, gather.operand(0), shape)) : std::nullopt;
  }

  Value mask_;
  Size count_;
  int depth_ = 0;
  double widest_touched_ = 1;  // of what is selected from, or written back to
  double widest_computed_ = 1;
  std::map<std::pair<int, int>, std::optional<Value>> lifted_;
};

std::optional<Value> use_of(const Graph& graph, const Size& count) {
  for (const Value value : graph.live_values()) {
    if (belongs_to(value, count)) return value;
  }
  return std::nullopt;
}

/// Null if lifting does not pay.
std::unique_ptr<Graph> with_lifted(const Graph& graph, Value use) {
  const auto& count = use->get<Size>("count");
  std::optional<Lifter> lifter;
  auto result = rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    if (old->id < use->id || !(old.is(kReduce) || old.is(kGather))) return std::nullopt;
    if (!lifter) lifter.emplace(copy(use.operand(0)), count);
    return lifter->replacement(
        copy.target().add(*old->primitive, copy(old->operands), old->attributes));
  });
  // All or nothing: once the elements are compacted, that is the cheaper form to work on.
  return lifter && lifter->pays() && !use_of(*result, count) ? std::move(result) : nullptr;
}

}  // namespace

std::unique_ptr<Graph> lift_selections(const Graph& graph) {
  std::unique_ptr<Graph> result = rewritten(graph, nullptr);
  // The last first, as it may select from what an earlier one did.
  for (SymbolId symbol = count_of(graph.symbols) - 1; symbol >= 0; --symbol) {
    const Size count = Size::symbol(symbol);
    const auto use = graph.symbols[symbol].most ? use_of(*result, count) : std::nullopt;
    if (!use) continue;
    if (auto lifted = with_lifted(*result, *use)) result = std::move(lifted);
  }
  return result;
}

}  // namespace serried
