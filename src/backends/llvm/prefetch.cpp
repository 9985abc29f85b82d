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

/// The range that an access covers in one iteration of the loop over `variable`. A dense loop
/// inside that one covers its whole extent, starting at 0; one that is `bound` covers only its
/// lanes.
Prefetch range_of(ExprPool& exprs, const Stage::Access& access, VariableId variable,
                  const std::vector<Loop>& loops, VariableSet bound) {
  Expr offset = access.offset;
  const Address address = analyse_address(exprs, offset, ~bit_of(variable));
  int64_t elements = 1;
  for (const Loop& loop : loops) {
    const VariableId inner = loop.level.variable;
    if (loop.level.kind != LevelKind::Dense || inner == variable) continue;
    const bool is_ahead = (bound & bit_of(inner)) == 0;
    const int64_t count =
        is_ahead ? loop.level.end->as_integer().value_or(kMostPrefetchedBytes) : loop.lanes;
    elements += address.step(inner) * (count - 1);
    if (is_ahead) offset = substitute(exprs, offset, exprs.variable(inner), exprs.integer(0));
  }
  return {access.buffer, access.dtype, offset,
          std::min(kMostPrefetchedBytes, elements * bytes_of(access.dtype)), access.is_store};
}

/// How many values of each element the dense loops around the ragged one go through, where known.
int64_t swept_values(const std::vector<Loop>& loops, VariableSet bound) {
  int64_t values = 1;
  for (const Loop& loop : loops) {
    if (loop.level.kind == LevelKind::Dense && (bound & bit_of(loop.level.variable)) != 0)
      values *= loop.level.end->as_integer().value_or(1);
  }
  return values;
}

}  // namespace

std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound, const Machine& machine) {
  ExprPool& exprs = routine.exprs;
  const Expr position = exprs.variable(kPosition);
  const Expr last = exprs.sub(end_position_of_block(routine), exprs.integer(1));
  std::vector<Prefetch> prefetches;
  for (const Stage::Access& access : routine.stage.accesses()) {
    if (!is_gathered_by(kPosition, access.offset)) continue;
    Prefetch range = range_of(exprs, access, kPosition, loops, bound);
    // Narrower gathers have been hoisted into a flat loop, which scatters cannot be.
    if (range.bytes < (access.is_store ? 1 : kCacheLine)) continue;
    if (is_swept_as_stream(swept_values(loops, bound) * bytes_of(range.dtype))) continue;
    const int64_t ahead = rows_ahead(machine, std::max(range.bytes, kCacheLine));
    // Clamp to the block's last element, so that the load of the index stays in range.
    const Expr later =
        exprs.apply(ScalarOp::Min, {exprs.add(position, exprs.integer(ahead)), last});
    range.offset = substitute(exprs, range.offset, position, later);
    prefetches.push_back(range);
  }
  return prefetches;
}

void plan_flat_prefetches(Routine& routine, const std::vector<Loop>& loops, const Machine& machine,
                          Loop& loop) {
  ExprPool& exprs = routine.exprs;
  const VariableId variable = loop.level.variable;
  int64_t widest = 1;
  // Narrow values are mostly added to the bins of a histogram, which are in cache.
  const bool assigns = std::ranges::none_of(
      routine.stage.stores, [](const Store& store) { return store.combine.has_value(); });
  for (const Stage::Access& access : routine.stage.accesses()) {
    if (access.is_guarded || !is_gathered_by(variable, access.offset)) continue;
    // Prefetch only one gather from each buffer, as the others are most likely neighbours in the
    // same cache line. Skip a gather whose index is itself gathered: that index is not in the cache
    // yet, so computing the address would stall.
    const auto is_gather = [](Expr expr) {
      return expr->kind == ExprKind::Load && expr->operands[0]->loads;
    };
    const std::array offset{access.offset};
    const Prefetch range = range_of(exprs, access, variable, loops, bit_of(variable));
    const bool is_row = loop.lanes == 1 && range.bytes >= kCacheLine;
    if ((!is_row && std::ranges::count(loop.prefetches, access.buffer, &Prefetch::buffer) > 0) ||
        (!is_row && access.is_store && !assigns) || !is_cheap_address(cost_of(offset)) ||
        std::ranges::any_of(post_order(offset), is_gather))
      continue;
    loop.prefetches.push_back(range);
    widest = std::max(widest, loop.prefetches.back().bytes = is_row ? range.bytes : 1);
  }
  loop.prefetch_distance = std::min(values_ahead(machine), rows_ahead(machine, 2 * widest));
  ExprRewriter later(exprs, [&](Expr old, const std::vector<Expr>&) -> Expr {
    if (old->kind != ExprKind::Variable) return nullptr;
    return old->id == variable ? exprs.add(old, exprs.integer(loop.prefetch_distance))
                               : exprs.integer(0);
  });
  for (Prefetch& prefetch : loop.prefetches) prefetch.offset = later(prefetch.offset);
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
