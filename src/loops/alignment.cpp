#include "loops/alignment.h"

#include "core/algorithm.h"

namespace serried {
namespace {

bool is_variable(Expr expr, VariableId variable) {
  return expr->kind == ExprKind::Variable && expr->id == variable;
}

bool is_element(Expr expr, const Partition& partition, const bool in_position_order) {
  if (!partition.order || in_position_order) return is_variable(expr, kPosition);
  return expr->kind == ExprKind::Load && expr->id == *partition.order && !expr->is_guarded() &&
         is_variable(expr->operands[0], kPosition);
}

}  // namespace

std::optional<Alignment> common_alignment(const std::vector<const Stage*>& stages, BufferId buffer,
                                          const std::optional<Partition>& partition) {
  std::vector<Index> accesses;
  for (const Stage* stage : stages) {
    for (const Store& store : stage->stores) {
      if (store.buffer == buffer) accesses.push_back(store.index);
    }
    for (const Expr expr : stage->expressions()) {
      if (expr->kind == ExprKind::Load && expr->id == buffer && !contains(stage->upcoming, expr))
        accesses.push_back(expr->indices());
    }
  }
  for (int axis = 0; !accesses.empty() && axis < count_of(accesses[0]); ++axis) {
    const auto everywhere = [&](const auto& holds) {
      return std::ranges::all_of(accesses, [&](const Index& index) { return holds(index[axis]); });
    };
    if (everywhere([](Expr index) { return is_variable(index, kRow); })) {
      return Alignment{axis, Alignment::By::Row};
    }
    if (everywhere(is_block_number)) return Alignment{axis, Alignment::By::Number};
    for (const bool in_position_order : {false, true}) {
      if (partition && everywhere([&](Expr index) {
            return is_element(index, *partition, in_position_order);
          })) {
        return Alignment{axis, Alignment::By::Element};
      }
    }
  }
  return std::nullopt;
}

}  // namespace serried
