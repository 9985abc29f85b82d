#pragma once

#include <string_view>

#include "graph/graph.h"

namespace serried {

struct ReductionKind {
  ScalarOp op;
  bool averages = false;
};

/// Parses the name of a reduction, in any spelling that scatters and segment reductions accept.
inline ReductionKind reduction_named(const Graph& graph, std::string_view name) {
  if (name == "sum" || name == "add") return {ScalarOp::Add};
  if (name == "mean") return {ScalarOp::Add, true};
  if (name == "prod" || name == "multiply") return {ScalarOp::Mul};
  if (name == "max" || name == "amax") return {ScalarOp::Max};
  if (name == "min" || name == "amin") return {ScalarOp::Min};
  graph.reject("the reduction must be sum, mean, prod, max or min, not '{}'", name);
}

}  // namespace serried
