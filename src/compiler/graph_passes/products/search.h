#pragma once

#include "compiler/graph_passes/products/ordering.h"

namespace serried::algebra {

/// A way to compute a value: one term in some order, or the sum or concatenation of other plans.
struct Plan {
  double cost = HUGE_VAL;
  /// Whether it rounds differently from the program as written, and so runs in float64.
  bool is_wide = false;
  Values absorbed{};  // the nodes that were expanded

  Term term{};
  std::optional<Part> order{};  // set for a single term

  std::vector<Plan> pieces{};
  std::optional<int> joined_axis{};
};

/// By node id, a plan for each value that is clearly cheaper to compute otherwise than as written.
std::map<int, Plan> find_plans(const Graph& graph);

}  // namespace serried::algebra
