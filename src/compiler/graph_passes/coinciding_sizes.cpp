#include "compiler/graph_passes/coinciding_sizes.h"

#include <map>

#include "primitives/checks.h"
#include "primitives/partition.h"
#include "primitives/selection.h"

namespace serried {

std::vector<std::pair<SymbolId, SymbolId>> coinciding_sizes(const Graph& graph) {
  std::vector<std::pair<SymbolId, SymbolId>> pairs;
  // The key is the id of the index or lengths, and the example value of the size.
  std::map<std::pair<int, int64_t>, SymbolId> first_seen;
  const auto describes = [&](Value value, const Size& extent) {
    const auto symbol = extent.as_symbol();
    if (!symbol) return;
    const SymbolId first =
        first_seen.try_emplace({value->id, graph.hints[*symbol]}, *symbol).first->second;
    if (first != *symbol) pairs.emplace_back(first, *symbol);
  };
  for (const Value value : graph.live_values()) {
    if (value.is(kCheckedPosition)) describes(value.operand(0), value->get(attr::kExtent));
    if (value.is(kBounds)) describes(value.operand(0), value->get(attr::kElements));
    if (value.is(kRowIds)) describes(value, Rows(value.operand(0)).count());
    if (value.is(kCompact)) describes(value, value.operand(0).extent(0));
  }
  return pairs;
}

}  // namespace serried
