#include "compiler/graph_passes/follow_memory.h"

#include "compiler/graph_passes/memory_order.h"
#include "compiler/graph_passes/reordering.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/boundary.h"
#include "primitives/checks.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/partition.h"
#include "primitives/reductions.h"
#include "primitives/scans.h"
#include "primitives/scatters.h"
#include "primitives/top.h"
#include "primitives/updates.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// The value whose shape the loops of `value` have, if they may run in any order.
std::optional<Value> domain_of(Value value) {
  if (value.is(kReduce) || value.is(kScatter) || value.is(kCheck)) return value.operand(0);
  const bool is_free = value.is(kMap) || value.is(kEmbed) || value.is(kConcat) ||
                       value.is(kGather) || (value.is(kScan) && !scan_axis_of(value).rows);
  return is_free ? std::optional(value) : std::nullopt;
}

/// Whether a reshape merges the fastest axis of a transposed operand into its own first one. No
/// order of its loops would then read adjacent elements.
bool buries_fastest_axis(Value reshape, const MemoryOrder& memory, const CostModel& costs) {
  const Value x = reshape.operand(0);
  if (!memory.is_transposed(x) || reshape.rank() == 0) return false;
  const auto count = [&](const Shape& shape) { return estimate(shape, x.graph().hints); };
  const int fastest = memory.order_of(x).back();
  const double extent = count({x.extent(fastest)});
  const double later = count(from_nth(x.shape(), fastest + 1));
  const bool is_merged =
      later >= count(from_nth(reshape.shape(), 1)) && count({reshape.extent(0)}) > extent;
  return is_merged && costs.is_long_axis(extent) && costs.is_long_axis(later) &&
         !costs.fits_one_block(static_cast<int64_t>(count(x.shape())));
}

}  // namespace

std::unique_ptr<Graph> follow_memory(const Graph& graph, const CostModel& costs) {
  const MemoryOrder memory(graph);
  const std::set<Size> counts = element_counts(graph);
  return rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    Values operands = copy(old->operands);
    // Views of the new views are folded into them.
    if (old.is(kArrange) && operands[0].is(kArrange))
      return arrange(operands[0], old->get(attr::kAxes), old.shape());
    if (old.is(kExport) && !old->attributes.contains(attr::kLent.name) &&
        operands[0].is(kArrange) && keeps_element_order(operands[0]))
      return copy.target().add(kExport, {operands[0].operand(0)}, old->attributes);
    if (old.is(kReshape) && buries_fastest_axis(old, memory, costs))
      return reshape(copied(operands[0]), old.shape());
    if (old.is(kGather) && memory.picks_many_columns(old))
      return copy.target().add(kGather, with_replaced(operands, 0, copied(operands[0])),
                               old->attributes);
    if (old.is(kTop) && memory.is_transposed(old.operand(0)))
      return copy.target().add(kTop, {copied(operands[0])}, old->attributes);
    const std::optional<Value> domain = domain_of(old);
    if (!domain || !memory.is_transposed(*domain) || counts.contains(domain->extent(0)) ||
        !costs.pays_to_follow_memory(estimate(domain->shape(), graph.hints)))
      return std::nullopt;
    const Axes order = memory.order_of(*domain);
    for (Value& operand : std::span(operands).subspan(old.is(kGather) ? 1 : 0))
      operand = permute(operand, order);
    return reordered(old, operands, order, old.is(kScatter) ? memory.order_of(old) : Axes());
  });
}

}  // namespace serried
