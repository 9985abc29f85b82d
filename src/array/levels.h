#pragma once

#include "operators/array.h"

namespace serried {

// What the operators do with ragged axes.

/// Whether a size is built, by sums, products and quotients, of what is never negative.
bool is_plainly_a_count(const Graph& graph, const Size& size);

/// An axis from its possibly negative number.
int checked_axis(const Array& x, int axis);
/// The axis of `x.values` that an axis of `x` is. Refuses one that is ragged, or has one inside.
int dense_axis(const Array& x, int axis);
/// The same for an axis that must be ragged, which keeps its number.
int ragged_axis(const Array& x, int axis);

/// Checks that the first `depth` levels have the same lengths, unless they are one.
void require_same_levels(const Array& a, const Array& b, int depth);
/// The values of `x`, which must have the shape of `like`.
Value conformed(const Array& x, const Array& like);
/// Gives all the levels of the deepest. The values are left to broadcast as dense tensors do.
Arrays broadcast_levels(Arrays operands);

/// Rows of these lengths. Their total is measured unless it is given.
Rows rows_of(Value lengths, const std::optional<Size>& total, double guess,
             const std::optional<Size>& most = std::nullopt);
/// The rows of `outer`, over the elements of `inner`.
Rows merged(const Rows& outer, const Rows& inner);

/// The entries of the first axis at these safe positions.
Array take_rows(const Array& x, Value positions);
/// The same for positions that name each entry once.
Array reorder_rows(const Array& x, Value positions);
Array slice_rows(const Array& x, const Size& start, const Size& length);
/// The same for a ragged `x`, by a slice of its given offsets.
Array rows_between(const Array& x, Value offsets);
/// The entries of `x` in rows, by offsets that are not yet checked. `x` starts at the offset
/// `origin`.
Array spanned_by(Value offsets, const Array& x, Value origin);

Array flip(const Array& x, int axis);

}  // namespace serried
