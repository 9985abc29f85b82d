#pragma once

#include <map>

#include "loops/expr.h"

namespace serried::cpu {

/// An offset, decomposed by how it changes from lane to lane:
///
///   offset = uniform + irregular + the sum of steps[v] * v
///
/// With lanes along `i` and `j`, `base + 32 * index[i] + j` has the uniform part `base`, the
/// irregular part `32 * index[i]`, and a step of 1 for `j`.
struct Address {
  Expr uniform;    // uses none of the lanes' variables
  Expr irregular;  // has to be computed for each lane
  std::map<VariableId, int64_t> steps;

  int64_t step(VariableId variable) const {
    return steps.contains(variable) ? steps.at(variable) : 0;
  }
};

/// Decomposes `offset` with respect to the variables in `lanes`.
Address analyse_address(ExprPool& exprs, Expr offset, VariableSet lanes);

}  // namespace serried::cpu
