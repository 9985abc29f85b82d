#include "backends/llvm/prefetch.h"

#include <algorithm>

#include "backends/llvm/address.h"
#include "runtime/memory.h"

namespace serried::cpu {
namespace {

constexpr int64_t kElementsAhead = 8;
constexpr int64_t kMostBytes = 8 * kCacheLine;

// Finding a later address runs its loads for real. That is safe for the block's own elements,
// provided that it takes nothing but the position.
bool is_gathered_by_position(Expr offset) {
  bool gathered = false;
  for (const Expr expr : post_order(std::array{offset})) {
    if (expr->kind != ExprKind::Load) continue;
    if ((expr->variables & ~bit_of(kPosition)) != 0) return false;
    gathered |= expr->variables != 0;
  }
  return gathered && (offset->variables & bit_of(kRow)) == 0 && !offset->aggregates;
}

}  // namespace

std::vector<Prefetch> plan_prefetches(Routine& routine, const std::vector<Loop>& loops,
                                      VariableSet bound) {
  ExprPool& exprs = routine.exprs;
  const Level& level = *routine.stage.find(LevelKind::Ragged);
  const Expr position = exprs.variable(kPosition);
  const Expr block_end =
      substitute(exprs, level.begin, exprs.variable(kRow), exprs.block(BlockField::End));
  const Expr later = exprs.apply(ScalarOp::Min, {exprs.add(position, exprs.integer(kElementsAhead)),
                                                 exprs.sub(block_end, exprs.integer(1))});
  std::vector<Prefetch> prefetches;
  for (const Expr load : post_order(routine.stage.sinks())) {
    if (load->kind != ExprKind::Load || !is_gathered_by_position(load->operands[0])) continue;
    Expr offset = substitute(exprs, load->operands[0], position, later);
    const Address address = analyse_address(exprs, offset, ~bit_of(kPosition));
    int64_t elements = 1;
    for (const auto& [level_of_row, lanes] : loops) {
      const VariableId variable = level_of_row.variable;
      if (level_of_row.kind != LevelKind::Dense) continue;
      const bool is_ahead = (bound & bit_of(variable)) == 0;
      const int64_t count = is_ahead ? level_of_row.end->as_integer().value_or(kMostBytes) : lanes;
      elements += address.step(variable) * (count - 1);
      if (is_ahead) offset = substitute(exprs, offset, exprs.variable(variable), exprs.integer(0));
    }
    const int64_t bytes = std::min(kMostBytes, elements * bytes_of(load->dtype));
    if (bytes >= kCacheLine) prefetches.push_back({load->id, load->dtype, offset, bytes});
  }
  return prefetches;
}

}  // namespace serried::cpu
