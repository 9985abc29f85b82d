#pragma once

#include "primitives/arithmetic.h"

namespace serried {

constexpr int kLargestTuple = 8;
constexpr double kMostTuples = 0x1p40;  // of a row

/// The members, greatest first, of the subsets of `k` numbers that have these ranks in colexical
/// order.
Values subsets_ranked(Value ranks, int k);

}  // namespace serried
