#pragma once

#include "compiler/graph_passes/products/ordering.h"

// Turns a term back into nodes, in the graph that its values belong to.
namespace serried::algebra {

/// Computes `term` in the order of `whole`, with all arithmetic in `dtype`. The contractions that
/// this takes are appended to `products`.
///
/// A row that no edge reads or reaches has no effect on the result, even if it holds NaN.
Value evaluate(const Term& term, const Part& whole, DType dtype, Values& products);

/// `x`, or zero in a call where the term sums over nothing, whatever its factors then hold.
Value zero_without_terms(Value x, const Term& term);

/// The part of a factor that its subscripts cover, with an axis for each of its labels.
Value labelled_view(const Factor& factor, const Term& term);

/// The target of each edge. An edge of a one-hot encoding that has none gets one past the last.
Value keys_of(const Link& link, const Term& term);

}  // namespace serried::algebra
