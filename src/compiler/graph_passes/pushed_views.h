#pragma once

#include <vector>

#include "cost/effort.h"
#include "graph/graph.h"

// Views that are taken of a value's operands, where that undoes a join or a merge of axes. Each
// function looks through at most `depth` nodes.
namespace serried {

/// For each axis of a tensor, extents whose product it is, from the slowest to the fastest.
using Factoring = std::vector<Shape>;

Shape all_factors(const Factoring& factoring);

/// The axes that were merged into those of `values`, which have one shape.
Factoring merged_axes(const Values& values, int depth = effort::kDeepestView);

/// The lengths of the pieces that `x` was joined from along an axis, if it was, and they are
/// constants.
std::vector<int64_t> joined_lengths(Value x, int axis, int depth = effort::kDeepestView);

Value pushed_reshape(Value x, const Shape& shape, int depth = effort::kDeepestView);
Value pushed_slice(Value x, int axis, int64_t start, int64_t length,
                   int depth = effort::kDeepestView);

}  // namespace serried
