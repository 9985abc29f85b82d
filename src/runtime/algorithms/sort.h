#pragma once

#include <span>

#include "loops/interpreter.h"
#include "runtime/workers.h"

namespace serried {

// These take matrices of i32, i64, f32 or f64, and do what the Algorithm of their kind says.

/// `positions` has as many for each row as are wanted.
void sort_rows(const View& rows, DType dtype, bool descending, std::span<int64_t> positions,
               const Workers& workers);

/// The same for each part of each row, by the `bounds` of a partition that covers a row.
void sort_parts(const View& rows, const View& bounds, DType dtype, bool descending,
                int64_t* positions, const Workers& workers);
void search_rows(const View& sorted, const View& values, DType dtype, bool right, int64_t* places,
                 const Workers& workers);

/// Gives a row for each rank. A NaN differs from every value.
std::vector<int64_t> rank_distinct(const View& rows, DType dtype, int64_t* ranks,
                                   const Workers& workers);

}  // namespace serried
