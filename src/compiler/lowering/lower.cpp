#include "compiler/lowering/lower.h"

#include <ranges>

#include "compiler/lowering/choose_stored.h"
#include "compiler/lowering/stage_builder.h"
#include "primitives/boundary.h"

namespace serried {
namespace {

// A stored value is written straight into the first tensor that exports it.
void place_hosts_value(StageBuilder& builder, Value value) {
  Program& program = builder.program();
  if (!value.is(kExport)) {
    const Storage storage = value->type.kind == Kind::Tensor ? Storage::Given : Storage::Foreign;
    builder.place(value,
                  program.add_buffer({storage, value.dtype(), value.shape(), value->origin}));
    return;
  }
  const Value source = value.operand(0);
  const BufferId buffer =
      program.add_buffer({Storage::Exported, value.dtype(), source.shape(), value->origin,
                          value.shape(), value->get(attr::kOrder)});
  builder.place(value, buffer);
  if (!builder.is_placed(source)) builder.place(source, buffer);
}

// The graph's order, but with each partition as early as the host's values allow, so that more
// values can be computed in its row loop.
Values with_partitions_first(const Graph& graph) {
  Values values = graph.live_values();
  Values partitions = values;
  std::erase_if(partitions, [](Value value) { return value->type.kind != Kind::Partition; });
  const std::vector<bool> hurries = graph.reachable_from(partitions);
  std::vector<int> positions(graph.size());
  std::map<SymbolId, int> revealed_at;
  for (const Value value : values) {
    int& position = positions[value->id];
    for (const Value operand : value->operands)
      position = std::max(position, positions[operand->id]);
    // The first node with a symbol is the one that reveals it.
    for (const SymbolId symbol : symbols_of(value)) {
      position = std::max(position, revealed_at.try_emplace(symbol, value->id).first->second);
    }
    if (!hurries[value->id] || is_hosts(value)) position = value->id;
  }
  std::ranges::stable_sort(values, {}, [&](Value value) { return positions[value->id]; });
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

Program lower(const Graph& graph, Capabilities capabilities, const CostModel& costs) {
  Program program;
  program.hints = graph.hints;
  program.requirements = graph.requirements.in_order();
  program.output_sizes = graph.output_sizes;

  StageBuilder builder(graph, choose_stored(graph, capabilities, costs), capabilities, costs,
                       program);
  const Values live = with_partitions_first(graph);
  for (const Value value : live) {
    if (is_hosts(value)) place_hosts_value(builder, value);
    if (value->type.kind == Kind::Partition) collect_summands(value.shape(), program.data_sizes);
  }
  const auto buffer_of = [&](Value value) { return builder.buffer(value); };
  program.inputs = map_each(graph.inputs, buffer_of);
  program.outputs = map_each(graph.outputs, buffer_of);
  for (const Value effect : graph.effects) builder.need(effect);

  for (const Value value : std::views::reverse(live)) {
    std::vector<Step> steps = builder.lower(value);
    std::move(steps.rbegin(), steps.rend(), std::back_inserter(program.steps));
  }
  std::ranges::reverse(program.steps);
  return program;
}

}  // namespace serried
