#pragma once

#include "backends/llvm/tile.h"

// Work across the lanes of several vectors. Their number, and that of their lanes, are powers of
// two.
namespace serried::cpu {

/// The length of a vector, or 1 for a scalar.
int lanes_of(llvm::Value* x);

/// The picks of a shuffle that takes `count` adjacent lanes.
std::vector<int> run_of(int first, int count);

/// Transposes a square, which has as many vectors as each has lanes.
void transpose(Builder& builder, std::vector<llvm::Value*>& square);

/// A vector with a lane for each of `vectors`, which holds the sum of its lanes.
llvm::Value* sums_of_lanes(Builder& builder, std::vector<llvm::Value*> vectors);

}  // namespace serried::cpu
