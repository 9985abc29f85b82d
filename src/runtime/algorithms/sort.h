#pragma once

#include <span>

#include "loops/interpreter.h"
#include "runtime/workers.h"

namespace serried {

// These functions take matrices of i32, i64, f32 or f64, and implement the sorts, the searches and
// Distinct of the enum Algorithm.

/// Writes the first k positions of each row in sorted order, where k is the size of `positions`
/// divided by the number of rows.
void sort_rows(const View& rows, DType dtype, bool descending, std::span<int64_t> positions,
               const Workers& workers);

/// Sorts each part of each row separately. The parts are given by the `bounds` of a partition that
/// covers the columns.
void sort_parts(const View& rows, const View& bounds, DType dtype, bool descending,
                int64_t* positions, const Workers& workers);

/// Writes for each row the position that a sort would put at its entry of `ranks`, a column of i64.
/// The rows must not be empty, and a rank outside them is clamped.
void select_in_rows(const View& rows, const View& ranks, DType dtype, int64_t* positions,
                    const Workers& workers);

void search_rows(const View& sorted, const View& values, DType dtype, bool right, int64_t* places,
                 const Workers& workers);

/// Writes each row's rank among the distinct rows, and returns the index of the first row of each
/// rank. A NaN differs from every value, including another NaN.
std::vector<int64_t> rank_distinct(const View& rows, DType dtype, int64_t* ranks,
                                   const Workers& workers);

}  // namespace serried
