#include "compiler/graph_passes/products/expansion.h"

#include "cost/effort.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried::algebra {
namespace {

using enum ScalarOp;
using Subscripts = std::vector<Subscript>;

/// The integers and the axis of classes, if `x` is `integers[..., None] == arange(classes)`.
struct Encoding {
  Value integers;
  int axis;
};

std::optional<Encoding> encoding_in(Value x) {
  while (is_map(x, Cast)) x = x.operand(0);
  if (!is_map(x, Eq) || !is_integer(x.operand(0).dtype())) return std::nullopt;
  for (const int side : {0, 1}) {
    const auto [classes, axes] = as_arranged(x.operand(side));
    const Arranged integers = as_arranged(x.operand(1 - side));
    if (classes.is(kIota) && axes[0] != kNoAxis && !integers.varies_along(axes[0]))
      return Encoding{x.operand(1 - side), axes[0]};
  }
  return std::nullopt;
}

bool is_harmless_cast(Value cast) {
  const DType source = cast.operand(0).dtype();
  return is_float(source) && is_float(cast.dtype()) &&
         (bytes_of(cast.dtype()) > bytes_of(source) || is_optional_cast(cast));
}

/// The partition whose row ids a gather takes, and whose margins are its only invalid entries.
std::optional<Value> partition_spread_by(Value gather) {
  const Value ids = as_arranged(gather->operands.back()).core;
  if (gather->operands.size() != 3 || !ids.is(kRowIds)) return std::nullopt;
  const Rows rows(ids.operand(0));
  const Value valid = as_arranged(gather.operand(1)).core;
  const bool is_valid = rows.covers() ? as_constant(valid) == Scalar::of_bool(true)
                                      : valid.is(kCovered) && valid.operand(0) == rows.value();
  const int axis = place_of(kNoAxis, gather->get(attr::kFollows));
  return is_valid && gather.operand(0).extent(axis) == rows.count() ? std::optional(rows.value())
                                                                    : std::nullopt;
}

Operation operation_of_map(Value value) {
  switch (value->get(attr::kOp)) {
    case Mul: return Operation::Multiply;
    // A product of one term has a zero added to it, which matters to no sum.
    case Add: return is_zero(value.operand(1)) ? Operation::View : Operation::Add;
    case Sub: return Operation::Add;
    case Neg: return Operation::View;
    case Cast:
      if (encoding_in(value)) return Operation::OneHot;
      return is_harmless_cast(value) ? Operation::View : Operation::Opaque;
    default: return Operation::Opaque;
  }
}

class Expander {
 public:
  Expander(Term term, int place)
      : term_(std::move(term)), place_(place), value_(term_.factors[place].value) {}

  std::optional<Expansion> expand() && {
    switch (operation_of(value_)) {
      case Operation::View: return only_if(view());
      case Operation::Gather: return only_if(gather());
      case Operation::OneHot: return only_if(one_hot());
      case Operation::Multiply: return only_if(replace(value_->operands, subscripts()));
      case Operation::Add: return bracket();
      case Operation::Concat: return pieces();
      case Operation::Contract:
      case Operation::Sum: return only_if(sum());
      case Operation::SegmentSum: return only_if(segment_sum());
      case Operation::Opaque: break;
    }
    return std::nullopt;
  }

 private:
  Subscripts& subscripts() { return term_.factors[place_].subscripts; }

  std::optional<Expansion> only_if(bool is_expanded) {
    return is_expanded ? std::optional(Expansion{{std::move(term_)}}) : std::nullopt;
  }

  bool replace(const Values& operands, const Subscripts& own) {
    const bool meets_sum = term_.factors[place_].meets_sum;
    const auto factors =
        map_each(operands, [&](Value operand) { return Factor{operand, own, meets_sum}; });
    const auto next = term_.factors.erase(term_.factors.begin() + place_);
    term_.factors.insert(next, factors.begin(), factors.end());
    term_.is_compound |= term_.factors.size() > 2;
    return term_.factors.size() <= effort::kMostFactors;
  }

  void open_sum() {
    for (int place = 0; place < count_of(term_.factors); ++place)
      term_.factors[place].meets_sum |= place != place_;
    term_.is_compound |= term_.factors.size() > 1;
  }

  bool view() {
    if (value_.is(kReshape)) return reshape();
    Subscripts own = subscripts();
    if (value_.is(kArrange)) {
      own = map_each(value_->get(attr::kAxes),
                     [&](int axis) { return axis == kNoAxis ? Subscript{} : subscripts()[axis]; });
    } else if (value_.is(kSlice)) {
      Size& start = own[value_->get(attr::kAxis)].start;
      start = start + value_->get(attr::kStart);
    }
    term_.is_negated ^= is_map(value_, Neg);
    return replace({value_.operand(0)}, own);
  }

  // Deals the labels of the result's axes out to the operand's axes, and splits any label that lies
  // across two of those. An axis that the reshape leaves as it is may be sliced.
  bool reshape() {
    const Value source = value_.operand(0);
    Subscripts dealt(source.rank());
    int from = 0;
    Size missing = 1;  // what the axis before `from` still needs
    const auto skip_unit_axes = [&] {
      while (from < source.rank() && source.extent(from) == 1) ++from;
    };
    for (int axis = 0; axis < value_.rank(); ++axis) {
      const Subscript own = subscripts()[axis];
      if (value_.extent(axis) == 1) continue;
      if (missing == 1) skip_unit_axes();
      if (missing == 1 && from < source.rank() && source.extent(from) == value_.extent(axis)) {
        dealt[from++] = own;
        continue;
      }
      if (!term_.is_whole(own, value_.extent(axis))) return false;
      for (const Label label : own.labels) {
        if (missing == 1) {
          skip_unit_axes();
          if (from == source.rank()) return false;
          missing = source.extent(from++);
        }
        const Size extent = term_.extents[label];
        if (!divides(extent, missing)) {
          return divides(missing, extent) && has_room() && term_.split(label, missing) && reshape();
        }
        dealt[from - 1].labels.push_back(label);
        missing = floor_div(missing, extent);
      }
    }
    skip_unit_axes();
    return missing == 1 && from == source.rank() && replace({source}, dealt);
  }

  bool has_room() const { return count_of(term_.extents) + 2 <= kMostLabels; }

  /// The labels of an index that is broadcast to the factor's shape, if they can be the edges.
  std::optional<Labels> edges_of(Value index) {
    Labels edges;
    for (const int axis : as_arranged(index).axes) {
      if (axis == kNoAxis) continue;
      if (!term_.is_whole(subscripts()[axis], value_.extent(axis))) return std::nullopt;
      edges = concatenated(edges, subscripts()[axis].labels);
    }
    const bool fits = term_.links.empty() || edges == term_.edges;
    return fits && !edges.empty() ? std::optional(edges) : std::nullopt;
  }

  bool gather() {
    const Value table = value_.operand(0);
    const std::optional<Value> partition = partition_spread_by(value_);
    Subscripts own;
    auto positions = value_->operands.begin() + 2;
    for (const int followed : value_->get(attr::kFollows)) {
      if (followed != kNoAxis) {
        own.push_back(subscripts()[followed]);
        continue;
      }
      const auto edges = edges_of(*positions);
      if (!edges) return false;
      term_.edges = *edges;
      const Value index = partition.value_or(as_arranged(*positions++).core);
      own.push_back({{target_for(index, table.extent(count_of(own)))}});
    }
    // The table has no axis of edges, as it would in a batch of gathers, and no diagonal is read.
    const Labels labels = Factor{table, own}.labels();
    return (set_of(labels) & set_of(term_.edges)) == 0 &&
           std::popcount(set_of(labels)) == count_of(labels) &&
           (term_.targets() & set_of(term_.edges)) == 0 && replace({table}, own);
  }

  Label target_for(Value index, const Size& extent) {
    for (const Link& link : term_.links) {
      if (link.index == index && !link.is_unchecked && term_.extents[link.target] == extent)
        return link.target;
    }
    return term_.links.emplace_back(Link{index, term_.add_label(extent)}).target;
  }

  bool one_hot() {
    const auto [integers, axis] = encoding_in(value_).value();
    const Subscript classes = subscripts()[axis];
    const auto edges = edges_of(integers);
    if (!edges || classes.labels.size() != 1 || !term_.is_whole(classes, value_.extent(axis)) ||
        ((term_.targets() | set_of(*edges)) & set_of(classes.labels)) != 0 ||
        (term_.targets() & set_of(*edges)) != 0)
      return false;
    term_.edges = *edges;
    term_.links.push_back({as_arranged(integers).core, classes.labels[0], true});
    return replace({}, {});
  }

  bool sum() {
    const Axes& summed = value_->get(attr::kAxes);
    term_.has_plain_sum |= value_.is(kReduce);
    open_sum();
    Subscripts own = subscripts();
    for (const int axis : summed)
      own.insert(own.begin() + axis, term_.add_subscript(value_.operand(0).extent(axis)));
    return replace(value_->operands, own);
  }

  // Only the outermost operation of a term is expanded so, which leaves it one set of edges.
  bool segment_sum() {
    const Rows rows(value_.operand(1));
    Subscripts own = subscripts();
    if (own[0].labels.empty() || rows.elements() == 1) return false;
    term_.links = {{rows.order() ? rows.row_ids() : rows.value(), own[0].labels[0]}};
    own[0] = term_.add_subscript(rows.elements());
    term_.edges = own[0].labels;
    return replace({value_.operand(0)}, own);
  }

  Expansion bracket() {
    term_.is_compound = true;
    open_sum();
    Expansion sum{{term_, term_}};
    for (const int side : {0, 1}) sum.terms[side].factors[place_].value = value_.operand(side);
    sum.terms[1].is_negated ^= is_map(value_, Sub);
    return sum;
  }

  std::optional<Expansion> pieces() {
    const int axis = value_->get(attr::kAxis);
    const Subscript along = subscripts()[axis];
    if (along.labels.size() != 1 || !term_.is_whole(along, value_.extent(axis)))
      return std::nullopt;
    const Label label = along.labels[0];
    Expansion all;
    for (int place = 0; place < count_of(term_.result); ++place) {
      if (contains(term_.result[place].labels, label)) all.joined_axis = place;
    }
    Size start = 0;
    for (const Value piece : value_->operands) {
      Term& term = all.terms.emplace_back(term_);
      if (!term.narrow(label, start, piece.extent(axis))) return std::nullopt;
      term.factors[place_].value = piece;
      term.factors[place_].subscripts[axis].start = 0;
      start = start + piece.extent(axis);
    }
    return all;
  }

  Term term_;
  int place_;
  Value value_;
};

}  // namespace

Operation operation_of(Value value) {
  if (value->type.kind != Kind::Tensor || !is_float(value.dtype())) return Operation::Opaque;
  if (value.is(kArrange) || value.is(kReshape)) return Operation::View;
  if (value.is(kSlice)) return value->get(attr::kStep) == 1 ? Operation::View : Operation::Opaque;
  if (value.is(kMap)) return operation_of_map(value);
  if (value.is(kContract) && !Contraction(value).rows) return Operation::Contract;
  if (value.is(kReduce) && value->get(attr::kOp) == Add) return Operation::Sum;
  if (value.is(kSegmentReduce) && value->get(attr::kOp) == Add) return Operation::SegmentSum;
  if (value.is(kConcat) && value->operands.size() <= effort::kMostPieces) return Operation::Concat;
  const bool is_gather =
      value.is(kGather) && contains(value->get(attr::kFollows), kNoAxis) &&
      (as_constant(value.operand(1)) == Scalar::of_bool(true) || partition_spread_by(value));
  return is_gather ? Operation::Gather : Operation::Opaque;
}

Values linear_operands(Value value) {
  switch (operation_of(value)) {
    case Operation::Opaque:
    case Operation::OneHot: return {};
    case Operation::View:
    case Operation::Gather:
    case Operation::SegmentSum: return {value.operand(0)};
    default: return value->operands;
  }
}

Term term_of(Value value) {
  Term term;
  for (const Size& extent : value.shape()) term.result.push_back(term.add_subscript(extent));
  term.factors = {{value, term.result}};
  return term;
}

std::optional<Expansion> expand(Term term, int place) {
  const Value value = term.factors[place].value;
  const int rank = value->operands.empty() ? 0 : value.operand(0).rank();
  if (count_of(term.extents) + rank > kMostLabels) return std::nullopt;
  // An element in no row gets zero for the whole table. That zero must not meet an infinity in one
  // of the table's own factors.
  for (const Link& link : term.links) {
    if (link.index.is(kPartition) && link.is_partial() &&
        contains(term.factors[place].labels(), link.target))
      return std::nullopt;
  }
  return Expander(std::move(term), place).expand();
}

}  // namespace serried::algebra
