#pragma once

#include "operators/array.h"

namespace serried {

// Helpers for the ragged axes, or levels, of an Array.

/// Whether the form of a size shows that it is not negative: it is built by sums, products,
/// quotients and maxima from terms that are not.
bool is_plainly_a_count(const Graph& graph, const Size& size);

/// Checks an axis, and resolves a negative one.
int checked_axis(const Array& x, int axis);
/// Converts an axis of `x` to the matching axis of `x.values`. Rejects a ragged axis, and axis 0 of
/// a ragged tensor.
int dense_axis(const Array& x, int axis);
/// Like `checked_axis`, but rejects an axis that is not ragged.
int ragged_axis(const Array& x, int axis);

/// Requires that the first `depth` levels of `a` and `b` have the same row lengths. That takes a
/// run-time check unless they are the same partition.
void require_same_levels(const Array& a, const Array& b, int depth);
/// The values of `x`, which must have the shape of `like`.
Value conformed(const Array& x, const Array& like);
/// Gives every operand the levels of the one with the most ragged axes. Their values can then be
/// broadcast against each other as dense tensors.
Arrays broadcast_levels(Arrays operands);

/// Flattens two nested levels into one: each row of `outer` gets the elements of all its rows in
/// `inner`.
Rows merged(const Rows& outer, const Rows& inner);

/// Gathers along the first axis. The positions must be known to be in range.
Array take_rows(const Array& x, Value positions);
/// Like `take_rows`, for positions that are a permutation. The number of elements stays the same,
/// and so does not have to be measured.
Array reorder_rows(const Array& x, Value positions);
Array slice_rows(const Array& x, const Size& start, const Size& length);
/// Like `slice_rows`, for a ragged `x` and a slice of the `given_offsets` of its first level.
Array rows_between(const Array& x, Value offsets);
/// Divides the entries of `x` that `offsets` span into rows, and drops the others. The offsets need
/// not be checked yet. The first entry of `x` is at the offset `origin`.
Array spanned_by(Value offsets, const Array& x, Value origin);

Array flip(const Array& x, int axis);

}  // namespace serried
