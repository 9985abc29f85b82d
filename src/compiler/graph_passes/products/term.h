#pragma once

#include <bit>
#include <cstdint>

#include "core/algorithm.h"
#include "graph/graph.h"

// A region of products, gathers and sums, written as one expression in index notation. For example,
// `segment_sum(x[src] @ w, dst)` is
//
//   result[n, o] = the sum over e, m and i of x[m, i] * w[i, o], where m = src[e] and n = dst[e]
//
// Every order in which the factors are multiplied gives the same sum, but not at the same cost.
namespace serried::algebra {

/// An index, such as the `i` above.
using Label = int;
using Labels = std::vector<Label>;
using LabelSet = uint64_t;
constexpr int kMostLabels = 64;

constexpr LabelSet bit_of(Label label) { return LabelSet{1} << label; }
LabelSet set_of(const Labels& labels);
Labels members_of(LabelSet set);
/// Those of `labels` that are in `set`, in their order.
Labels within(Labels labels, LabelSet set);
Labels joined(const std::vector<Labels>& groups);

/// The position along one axis: `start`, plus the labels as digits of one row-major number. So a
/// reshape or a slice changes subscripts, and adds nothing to the expression.
struct Subscript {
  Labels labels{};
  Size start = 0;
};

struct Factor {
  Value value;
  std::vector<Subscript> subscripts;
  /// Whether the program multiplies it by the total of a sum whose terms are now spelled out.
  bool meets_sum = false;

  Labels labels() const;
};

/// Ties the label `target` to an index tensor, as in `m = src[e]`. That is a factor which is 1
/// where the two are equal, so a gather and a segment sum are the same link, read in two
/// directions.
struct Link {
  /// Positions that are in range, or a partition whose row ids are meant.
  Value index;
  Label target;
  /// The integers come from a one-hot encoding. Any that are out of range select nothing.
  bool is_unchecked = false;

  /// Whether an edge may have no target.
  bool is_partial() const;
};

/// A product of factors, summed over every label that the result does not have.
struct Term {
  Shape extents{};      // by label
  LabelSet labels = 0;  // those that are in use; a label that was split is not
  std::vector<Factor> factors{};
  std::vector<Subscript> result{};
  std::vector<Link> links{};
  /// The labels that run over the entries of the links' indices, which are called edges.
  Labels edges{};
  bool is_negated = false;
  /// Whether it has more than one multiplication, or comes from multiplying out a bracket. No order
  /// then makes the same roundings as the program did.
  bool is_compound = false;
  bool has_plain_sum = false;  // whether the program wrote a sum of it outside a matrix product

  Label add_label(const Size& extent);
  /// A subscript with a new label, or with none for an extent of 1.
  Subscript add_subscript(const Size& extent);
  Size extent_of(const Labels& some) const;
  Shape shape_of(const Labels& some) const;
  Labels result_labels() const;
  Shape result_shape() const;
  LabelSet targets() const;

  /// Whether the subscript runs over all of an axis of that extent.
  bool is_whole(const Subscript& subscript, const Size& extent) const;

  /// Replaces a label everywhere by two, of which the first has the extent `outer`. Gives false if
  /// that is not possible.
  bool split(Label label, const Size& outer);

  /// Restricts a label everywhere to `length` values from `start` on. Gives false if that is not
  /// possible.
  bool narrow(Label label, const Size& start, const Size& length);
};

}  // namespace serried::algebra
