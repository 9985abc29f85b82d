#include "compiler/graph_passes/products/infinities.h"

#include "compiler/graph_passes/products/evaluation.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried::algebra {
namespace {

/// The term with no other factor than zero times this one.
Term reach_of(const Factor& factor, const Term& term) {
  Term reach{.extents = term.extents,
             .labels = set_of(factor.labels()) | set_of(term.result_labels()),
             .factors = {{cast(factor.value, DType::F32) * 0, factor.subscripts}},
             .result = term.result};
  for (const Link& link : term.links) {
    if ((reach.labels & bit_of(link.target)) != 0) reach.links.push_back(link);
  }
  if (!reach.links.empty()) reach.edges = term.edges;
  reach.labels |= set_of(reach.edges);
  return reach;
}

/// The same with all of the term's links and labels, so that any order of the term serves for it.
Term among_ones(const Factor& factor, const Term& term, Graph& graph) {
  Term reach = term;
  reach.factors = map_each(term.factors, [&](const Factor& one) {
    return Factor{&one == &factor ? cast(one.value, DType::F32) * 0
                                  : zeros(graph, one.value.shape(), DType::F32) + 1,
                  one.subscripts};
  });
  return reach;
}

}  // namespace

Value reach_of_stand_ins(const Term& term, const Part& order, Graph& graph) {
  Value reach = zeros(graph, term.result_shape(), DType::F32);
  for (const Factor& factor : term.factors) {
    if (!factor.meets_sum) continue;
    const Term alone = reach_of(factor, term);
    Values products;
    // Edges outside a partition reach nothing, so it counts even if nothing here has its target.
    // An edge that a one-hot encoding leaves out is multiplied by zero, and gives NaN as written.
    const auto leaves_out = [](const Link& link) {
      return link.is_partial() && !link.is_unchecked;
    };
    const bool has_same_edges = std::ranges::count_if(alone.links, leaves_out) ==
                                std::ranges::count_if(term.links, leaves_out);
    const auto cheap = has_same_edges ? best_order(alone, Sums::Early, graph.hints) : std::nullopt;
    reach =
        reach + (cheap ? evaluate(alone, *cheap, DType::F32, products)
                       : evaluate(among_ones(factor, term, graph), order, DType::F32, products));
  }
  return zero_without_terms(reach, term);
}

Value with_lost_infinities(Value result, Value reach) {
  return where(abs(result) < HUGE_VAL, result + reach, result);
}

}  // namespace serried::algebra
