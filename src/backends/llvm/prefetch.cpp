#include "backends/llvm/prefetch.h"

#include <algorithm>

#include "backends/llvm/address.h"
#include "cost/model.h"
#include "cost/tiles.h"

namespace serried::cpu {
namespace {

// Whether `offset` is a gather whose address can be computed for a later value of `variable`. Doing
// so really executes the loads of the indices, which is safe within the block provided that they
// depend on no other variable. Unless `variable` is the row, the offset must not use the row
// either, since a later element may belong to another one.
bool is_gathered_by(VariableId variable, Expr offset) {
  bool gathered = false;
  for (const Expr expr : post_order(std::array{offset})) {
    if (expr->kind != ExprKind::Load) continue;
    if ((expr->variables & ~bit_of(variable)) != 0) return false;
    gathered |= expr->variables != 0;
  }
  return gathered && (variable == kRow || (offset->variables & bit_of(kRow)) == 0) &&
         !offset->aggregates;
}

/// The bytes that a tile of the access spans, or zero if they are not worth a prefetch.
int64_t bytes_to_prefetch(ExprPool& exprs, const Schedule& plan, Expr offset, DType dtype) {
  const Address address = analyse_address(exprs, offset, plan.along(offset));
  int64_t span = 1;
  for (const auto& [variable, step] : address.steps)
    span += step * (plan.lanes(bit_of(variable)) - 1);
  const bool pays = plan.along(address.irregular) == 0 &&
                    pays_to_prefetch(span, plan.lanes(plan.along(offset)), dtype);
  return pays ? span * bytes_of(dtype) : 0;
}

}  // namespace

std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound, const Machine& machine) {
  ExprPool& exprs = routine.exprs;
  const Expr position = exprs.variable(kPosition);
  const Expr last = exprs.sub(end_position_of_block(routine), exprs.integer(1));
  std::vector<Prefetch> prefetches;
  for (const Expr load : post_order(routine.stage.sinks())) {
    if (load->kind != ExprKind::Load || !is_gathered_by(kPosition, load->operands[0])) continue;
    Expr offset = load->operands[0];
    const Address address = analyse_address(exprs, offset, ~bit_of(kPosition));
    // Measure the range that one element gathers. A dense loop inside the ragged one covers its
    // whole extent, starting at 0; one that already has a value covers only its lanes.
    int64_t elements = 1;
    for (const Loop& loop : loops) {
      const Level& level = loop.level;
      const VariableId variable = level.variable;
      if (level.kind != LevelKind::Dense) continue;
      const bool is_ahead = (bound & bit_of(variable)) == 0;
      const int64_t count =
          is_ahead ? level.end->as_integer().value_or(kMostPrefetchedBytes) : loop.lanes;
      elements += address.step(variable) * (count - 1);
      if (is_ahead) offset = substitute(exprs, offset, exprs.variable(variable), exprs.integer(0));
    }
    const int64_t bytes = std::min(kMostPrefetchedBytes, elements * bytes_of(load->dtype));
    if (bytes < kCacheLine) continue;
    const int64_t ahead = rows_ahead(machine, bytes);
    // Clamp to the block's last element, so that the load of the index stays in range.
    const Expr later =
        exprs.apply(ScalarOp::Min, {exprs.add(position, exprs.integer(ahead)), last});
    prefetches.push_back(
        {load->id, load->dtype, substitute(exprs, offset, position, later), bytes});
  }
  return prefetches;
}

std::vector<Prefetch> plan_flat_prefetches(Routine& routine, VariableId variable,
                                           int64_t distance) {
  ExprPool& exprs = routine.exprs;
  std::vector<Prefetch> prefetches;

  for (const Expr load : post_order(routine.stage.sinks())) {
    if (load->kind != ExprKind::Load || load->is_guarded() ||
        !is_gathered_by(variable, load->operands[0]))
      continue;
    // Prefetch only one gather from each buffer, as the others are most likely neighbours in the
    // same cache line. Skip a gather whose index is itself gathered: that index is not in the cache
    // yet, so computing the address would stall.
    const auto is_gather = [](Expr expr) {
      return expr->kind == ExprKind::Load && expr->operands[0]->loads;
    };
    if (std::ranges::count(prefetches, load->id, &Prefetch::buffer) > 0 ||
        !is_cheap_address(cost_of(load->indices())) ||
        std::ranges::any_of(post_order(load->indices()), is_gather))
      continue;
    const Expr offset = ExprRewriter(exprs, [&](Expr old, const std::vector<Expr>&) -> Expr {
      if (old->kind != ExprKind::Variable) return nullptr;
      return old->id == variable ? exprs.add(old, exprs.integer(distance)) : exprs.integer(0);
    })(load->operands[0]);
    prefetches.push_back({load->id, load->dtype, offset, 1});
  }
  return prefetches;
}

void plan_streams(Routine& routine, const Machine& machine, Schedule& plan) {
  const Stage& stage = routine.stage;
  const auto add = [&](BufferId buffer, Expr offset, DType dtype) {
    const bool moves_on = (offset->variables & (bit_of(kRow) | bit_of(kPosition))) != 0;
    if (!stage.cold.contains(buffer) || !moves_on || offset->loads) return;
    if (const int64_t bytes = bytes_to_prefetch(routine.exprs, plan, offset, dtype))
      plan.streams[{buffer, offset}] = bytes;
  };
  for (const Expr load : post_order(stage.sinks())) {
    if (load->kind == ExprKind::Load) add(load->id, load->operands[0], load->dtype);
  }
  for (const Store& store : stage.stores) {
    if (!store.streams()) add(store.buffer, store.index[0], store.value->dtype);
  }
  plan.stream_bytes_ahead = stream_bytes_ahead(machine);
  for (const Expr load : stage.upcoming) {
    if (const int64_t bytes =
            bytes_to_prefetch(routine.exprs, plan, load->operands[0], load->dtype))
      plan.upcoming.emplace_back(load, bytes);
  }
}

}  // namespace serried::cpu
