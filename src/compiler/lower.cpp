#include "compiler/lower.h"

#include <ranges>

#include "compiler/choose_stored.h"
#include "ops/boundary.h"
#include "ops/lowering.h"

namespace serried {
namespace {

// A stored value is written straight into the first tensor that exports it.
void place_hosts_value(Lowering& lowering, Value value) {
  Program& program = lowering.program();
  if (!value.is(kExport)) {
    const Home home = value->type.kind == Kind::Tensor ? Home::Given : Home::Foreign;
    lowering.place(value, program.add_buffer({home, value.dtype(), value.shape(), value->origin}));
    return;
  }
  const Value source = value.operand(0);
  const BufferId buffer =
      program.add_buffer({Home::Exported, value.dtype(), source.shape(), value->origin,
                          value.shape(), value->get<Axes>("order")});
  lowering.place(value, buffer);
  if (!lowering.is_placed(source)) lowering.place(source, buffer);
}

// The graph's order, but with each partition as early as the host's values allow, so that more
// values can be computed in its row loop.
Values with_partitions_first(const Graph& graph) {
  Values values = graph.live_values();
  Values partitions = values;
  std::erase_if(partitions, [](Value value) { return value->type.kind != Kind::Partition; });
  const std::vector<bool> hurries = graph.reachable_from(partitions);
  std::vector<int> turns(graph.size());
  std::map<SymbolId, int> revealed_at;
  for (const Value value : values) {
    int& turn = turns[value->id];
    for (const Value operand : value->operands) turn = std::max(turn, turns[operand->id]);
    // The first node with a symbol is the one that reveals it.
    for (const SymbolId symbol : symbols_of(value)) {
      turn = std::max(turn, revealed_at.try_emplace(symbol, value->id).first->second);
    }
    if (!hurries[value->id] || is_hosts(value)) turn = value->id;
  }
  std::ranges::stable_sort(values, {}, [&](Value value) { return turns[value->id]; });
  return values;
}

// Not the factors of a product, one of which is likely a width.
void collect_summands(const Shape& shape, std::set<SymbolId>& symbols) {
  for (const Size& size : shape) {
    for (const auto& [factors, coefficient] : size.terms()) {
      if (factors.size() == 1 && factors[0].kind == Size::Atom::Kind::Symbol)
        symbols.insert(factors[0].symbol);
    }
  }
}

}  // namespace

Program lower(const Graph& graph, Capabilities capabilities) {
  Program program;
  program.hints = graph.hints;
  program.requirements = graph.requirements.in_order();
  program.output_sizes = graph.output_sizes;

  Lowering lowering(graph, choose_stored(graph, capabilities), capabilities, program);
  const Values live = with_partitions_first(graph);
  for (const Value value : live) {
    if (is_hosts(value)) place_hosts_value(lowering, value);
    if (value->type.kind == Kind::Partition) collect_summands(value.shape(), program.data_sizes);
  }
  const auto buffer_of = [&](Value value) { return lowering.buffer(value); };
  program.inputs = map_each(graph.inputs, buffer_of);
  program.outputs = map_each(graph.outputs, buffer_of);
  for (const Value effect : graph.effects) lowering.need(effect);

  for (const Value value : std::views::reverse(live)) {
    std::vector<Step> steps = lowering.lower(value);
    std::move(steps.rbegin(), steps.rend(), std::back_inserter(program.steps));
  }
  std::ranges::reverse(program.steps);
  return program;
}

}  // namespace serried
