#include "compiler/graph_passes/select_in_stages.h"

#include "cost/tasks.h"
#include "graph/copier.h"
#include "loops/program.h"
#include "primitives/algorithms.h"
#include "primitives/top.h"
#include "primitives/views.h"

namespace serried {

std::unique_ptr<Graph> select_in_stages(const Graph& graph) {
  return rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    if (old.is(kReshape) && copy(old.operand(0)).is(kReshape))
      return reshape(copy(old.operand(0)), old.shape());
    if (!old.is(kAlgorithm) || old->operands.size() > 1) return std::nullopt;
    const Algorithm algorithm = old->get(attr::kAlgorithm);
    if (algorithm != Algorithm::SortAscending && algorithm != Algorithm::SortDescending)
      return std::nullopt;
    Value rows = copy(old.operand(0));
    const Size& count = old.extent(1);
    if (count == rows.extent(1) || estimate(count, graph.hints) > sort_method::kMostSelected)
      return std::nullopt;
    // The stage takes the leading axes as they were, which are those of its neighbours' loops.
    if (rows.is(kReshape) && rows.operand(0).shape().back() == rows.extent(1))
      rows = rows.operand(0);
    return reshape(top_positions(rows, count, algorithm == Algorithm::SortDescending), old.shape());
  });
}

}  // namespace serried
