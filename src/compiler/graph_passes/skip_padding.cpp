#include "compiler/graph_passes/skip_padding.h"

#include <map>

#include "core/scoped_assignment.h"
#include "cost/effort.h"
#include "graph/copier.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/padding.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried {
namespace {

using enum ScalarOp;

/// A padded tensor, split into its real elements and its padding. Both parts keep the padded axis,
/// with an extent of 1.
struct Parts {
  Value elements;  // axis 0 has an entry for each real element
  Value padding;   // axis 0 has an entry for each row: the value in all of that row's padding
};

/// Splits the values that are computed from tensors padded by one partition to one width. It
/// recurses from a reduction down to the padding gather, and applies each operation on the way to
/// both parts. The split fails at any operation that could give different values to the padded
/// slots of one row.
class Unpadder {
 public:
  Unpadder(const Rows& rows, Size width) : rows_(rows), width_(std::move(width)) {}

  /// The replacement for a reduction, if it runs along the padded axis and its operand can be
  /// split.
  std::optional<Value> replacement(Value reduction) {
    const Value x = reduction.operand(0);
    const auto op = reduction->get(attr::kOp);
    const auto& axes = reduction->get(attr::kAxes);
    // For a sum, n copies of the padding contribute n * padding, and for Min, Max, And and Or they
    // contribute the same as one copy. Neither rule holds for these operations.
    if (op == Mul || op == MulSignificands || op == LogAddExp) return std::nullopt;
    if (x.extent(0) != rows_.count()) return std::nullopt;
    for (const int axis : axes) {
      if (axis == 0 || x.extent(axis) != width_ || !as_arranged(x).varies_along(axis)) continue;
      if (const auto parts = parts_of(x, axis)) return reduce(row_totals(*parts, op), op, axes);
    }
    return std::nullopt;
  }

 private:
  Value row_totals(const Parts& parts, ScalarOp op) const {
    const auto [elements, padding] = parts;
    const Scalar nothing = identity_of(op, elements.dtype());
    // Elements beyond the width are masked out. There are none if the width is the total number of
    // elements, since no row can be longer than that.
    const Value kept =
        width_ == rows_.elements()
            ? elements
            : where(down_axis_0(index_in_row(rows_) < width_, elements), elements, nothing);
    const Value total = reduce_rows(kept, rows_, op);
    if (op == Add && as_constant(padding) == Scalar::of_integer(0, padding.dtype())) return total;
    const Value empty_places = down_axis_0(width_ - rows_.lengths(), padding);
    const Value added = op == Add ? padding * cast(empty_places, padding.dtype()) : padding;
    // A full row must ignore the padding value altogether: even 0 * padding may be NaN.
    return where(empty_places > 0, map(op, {total, added}), total);
  }

  std::optional<Parts> parts_of(Value x, int axis) {
    if (depth_ > effort::kDeepestPadding || x.extent(0) != rows_.count() ||
        x.extent(axis) != width_)
      return std::nullopt;
    if (const auto known = parts_.find({x->id, axis}); known != parts_.end()) return known->second;
    const ScopedAssignment origin(x.graph().origin, x->origin);
    const ScopedAssignment depth(depth_, depth_ + 1);
    const auto parts = take_apart(x, axis);
    return parts_[{x->id, axis}] = parts;
  }

  std::optional<Parts> take_apart(Value x, int axis) {
    Graph& graph = x.graph();
    const Shape each_row = with_replaced(x.shape(), axis, 1);
    const Shape each_element = with_replaced(each_row, 0, rows_.elements());
    auto [core, axes] = as_arranged(x);
    // A value that is broadcast along the padded axis is the same for a row's elements and for its
    // padding.
    if (!contains(axes, axis)) {
      const Value same = arrange(core, axes, each_row);
      return Parts{contains(axes, 0) ? spread_rows(same, rows_) : arrange(core, axes, each_element),
                   same};
    }
    if (x == filled_places(rows_, width_)) {
      return Parts{expand(constant(graph, Scalar::of_bool(true)), each_element),
                   zeros(graph, each_row, DType::Bool)};
    }
    if (x.is(kGather)) {
      const Value values = x.operand(0);
      const bool pads = axis == 1 && values.rank() > 0 && values.extent(0) == rows_.elements() &&
                        x == zero_padded(values, rows_, width_);
      if (!pads) return std::nullopt;
      return Parts{unsqueeze(values, 1), zeros(graph, each_row, x.dtype())};
    }
    // Splits the operand along `inner_axis`, and applies `rebuild` to each part.
    const auto through = [&](int inner_axis, const auto& rebuild) -> std::optional<Parts> {
      const auto inner = inner_axis > 0 ? parts_of(x.operand(0), inner_axis) : std::nullopt;
      if (!inner) return std::nullopt;
      return Parts{rebuild(inner->elements, each_element), rebuild(inner->padding, each_row)};
    };
    if (x.is(kArrange) && axes[0] == 0) {
      return through(place_of(axis, axes), [&axes = axes](Value inner, const Shape& shape) {
        return arrange(inner, axes, shape);
      });
    }
    if (x.is(kReshape) && axis == 1 && x.operand(0).rank() > 1) return through(1, reshape);
    if (x.is(kReduce) && !contains(x->get(attr::kAxes), 0)) {
      const auto& reduced = x->get(attr::kAxes);
      return through(
          other_axes(reduced, x.operand(0).rank())[axis],
          [&](Value inner, const Shape&) { return reduce(inner, x->get(attr::kOp), reduced); });
    }
    return x.is(kMap) ? mapped(x, axis) : std::nullopt;
  }

  std::optional<Parts> mapped(Value x, int axis) {
    Values elements;
    Values padding;
    for (const Value operand : x->operands) {
      const auto parts = parts_of(operand, axis);
      if (!parts) return std::nullopt;
      elements.push_back(parts->elements);
      padding.push_back(parts->padding);
    }
    return Parts{remapped(x, elements), remapped(x, padding)};
  }

  Rows rows_;
  Size width_;
  int depth_ = 0;
  std::map<std::pair<int, int>, std::optional<Parts>> parts_;
};

}  // namespace

std::unique_ptr<Graph> skip_padding(const Graph& graph) {
  std::vector<Rows> partitions;
  std::map<std::pair<int, Size>, Unpadder> unpadders;
  return rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    if (!old.is(kBounds) && !old.is(kGather) && (!old.is(kReduce) || unpadders.empty()))
      return std::nullopt;
    const Value own = copy.target().add(*old->primitive, copy(old->operands), old->attributes);
    if (own.is(kBounds)) partitions.push_back(Rows::within(own));
    // This gather may pad a partition. The test is only a cheap filter; `take_apart` does the exact
    // match.
    if (own.is(kGather) && own->get(attr::kDistinct) && own.rank() > 1) {
      for (const Rows& rows : partitions) {
        // If truncation makes the padded tensor smaller than its source, the padded form is the
        // cheaper one.
        const bool pays = estimate(first_n(own.shape(), 2), graph.hints) >=
                          estimate(rows.elements(), graph.hints);
        if (pays && own.extent(0) == rows.count() && own.operand(0).extent(0) == rows.elements())
          unpadders.try_emplace({rows.value()->id, own.extent(1)}, rows, own.extent(1));
      }
    }
    if (!own.is(kReduce)) return own;
    for (auto& [key, unpadder] : unpadders) {
      if (const auto replacement = unpadder.replacement(own)) return replacement;
    }
    return own;
  });
}

}  // namespace serried
