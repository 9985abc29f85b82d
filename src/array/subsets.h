#pragma once

#include "primitives/arithmetic.h"

namespace serried {

constexpr int kLargestTuple = 8;
constexpr double kMostTuples = 0x1p40;  // the limit on the number of tuples in one row

/// Finds the subsets of `k` non-negative integers that have these ranks in colexicographic order,
/// and returns their members, greatest first. For k = 2, the ranks 0, 1, 2 and 3 give {1, 0}, {2,
/// 0}, {2, 1} and {3, 0}.
Values subsets_ranked(Value ranks, int k);

}  // namespace serried
