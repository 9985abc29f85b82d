#pragma once

#include <map>

#include "loops/expr.h"

namespace serried::cpu {

/// An offset, taken apart by how it changes from lane to lane:
/// uniform + irregular + the sum of steps[v] * v.
struct Address {
  Expr uniform;    // uses none of the lanes' variables
  Expr irregular;  // has to be computed for each lane
  std::map<VariableId, int64_t> steps;

  int64_t step(VariableId variable) const {
    return steps.contains(variable) ? steps.at(variable) : 0;
  }
};

Address analyse_address(ExprPool& exprs, Expr offset, VariableSet lanes);

}  // namespace serried::cpu
