#pragma once

#include "primitives/partition.h"

namespace serried {

extern const Primitive kSegmentReduce;

/// The guess at the length of a row, where there is no example.
constexpr double kTypicalLength = 8;

/// Combines the elements of each row, along axis 0. The dtype must not be a narrow float.
Value reduce_rows(Value x, const Rows& rows, ScalarOp op);
/// For each element the value of its row, or zero if it is in none.
Value spread_rows(Value per_row, const Rows& rows);
/// For each element, how many come before it in its row.
Value places_in(const Rows& rows);

/// Measures how many elements rows of these lengths have.
Size total_length(Value lengths, double guess, const std::optional<Size>& most = std::nullopt);

}  // namespace serried
