#include "graph/verifier.h"

#include "graph/copier.h"
#include "graph/primitive.h"

namespace serried {
namespace {

// Adds the symbols that `value` binds at run time. Only the host's values and measurements bind
// symbols, and they are recognised here by not being interned.
void reveal(Value value, std::set<SymbolId>& known) {
  if (value->primitive->interned) return;
  for (const Size& extent : value.shape()) {
    if (const auto symbol = extent.as_symbol()) known.insert(*symbol);
  }
}

}  // namespace

void verify(const Graph& graph) {
  for (const Value root : concatenated(concatenated(graph.inputs, graph.effects), graph.outputs)) {
    invariant(&root.graph() == &graph, "a value belongs to another graph");
  }
  std::set<SymbolId> known;
  for (const Value input : graph.inputs) reveal(input, known);

  Copier retyped(graph);
  for (const Value value : graph.live_values()) {
    for (const Value operand : value->operands) {
      invariant(operand->id < value->id, "a node comes before its operand");
    }
    invariant(retyped(value)->type == value->type, "a type is not what the meta rule gives");
    reveal(value, known);
    invariant(contains_all(known, symbols_of(value)), "a size is used before it is revealed");
  }
}

}  // namespace serried
