#include "loops/alignment.h"

#include "core/algorithm.h"

namespace serried {
namespace {

bool is_variable(Expr expr, VariableId variable) {
  return expr->kind == ExprKind::Variable && expr->id == variable;
}

// A partner counts as a position, because it lies in the same row and so in the same block.
bool is_position(Expr expr) { return is_variable(expr, kPosition) || is_variable(expr, kPartner); }

// Matches `order[pos]`. An order is a permutation, so different positions give different elements.
bool is_ordered_element(Expr expr, const Partition& partition) {
  return expr->kind == ExprKind::Load && expr->id == partition.order && !expr->is_guarded() &&
         is_position(expr->operands[0]);
}

// The kinds of index whose values no two blocks share. Each is a separate bit, so that a bitwise
// AND leaves 0 where two accesses use different kinds.
enum OwnIndex : uint8_t { kOfRow = 1, kOfBlock = 2, kOfPosition = 4, kOfOrderedElement = 8 };

uint8_t own_index(Expr index, const std::optional<Partition>& partition) {
  if (is_variable(index, kRow)) return kOfRow;
  if (is_block_number(index)) return kOfBlock;
  if (partition && is_position(index)) return kOfPosition;
  return partition && is_ordered_element(index, *partition) ? kOfOrderedElement : 0;
}

}  // namespace

Accesses::Accesses(const Index& index, const std::optional<Partition>& partition)
    : own_indices_(map_each(index, [&](Expr at) { return own_index(at, partition); })) {}

void Accesses::add(const Accesses& more) {
  std::ranges::transform(own_indices_, more.own_indices_, own_indices_.begin(), std::bit_and());
}

std::optional<Alignment> Accesses::alignment() const {
  for (int axis = 0; axis < count_of(own_indices_); ++axis) {
    switch (own_indices_[axis]) {
      case 0: continue;
      case kOfRow: return Alignment{axis, Alignment::By::Row};
      case kOfBlock: return Alignment{axis, Alignment::By::Number};
      default: return Alignment{axis, Alignment::By::Element};
    }
  }
  return std::nullopt;
}

void add_accesses(AccessesByBuffer& all, BufferId buffer, const Accesses& more) {
  all.try_emplace(buffer, more).first->second.add(more);
}

AccessesByBuffer accesses_of(const Kernel& kernel) {
  AccessesByBuffer all;
  for (const Stage& stage : kernel.stages) {
    for (const Store& store : stage.stores)
      add_accesses(all, store.buffer, {store.index, kernel.partition});
    for (const Expr expr : stage.expressions()) {
      if (expr->kind == ExprKind::Load)
        add_accesses(all, expr->id, {expr->indices(), kernel.partition});
    }
  }
  return all;
}

}  // namespace serried
