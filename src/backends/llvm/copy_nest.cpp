#include "backends/llvm/copy_nest.h"

#include <ranges>

#include "backends/llvm/address.h"
#include "backends/llvm/control_flow.h"
#include "backends/llvm/expressions.h"

namespace serried::cpu {
namespace {

bool only_copies(const Stage& stage) {
  if (stage.stores.size() != 1 || !stage.checks.empty()) return false;
  const Store& store = stage.stores[0];
  const bool is_loaded = store.value->kind == ExprKind::Load && !store.value->is_guarded();
  const bool is_cleared = store.value->kind == ExprKind::Constant && store.value->value.bits() == 0;
  return (is_loaded || is_cleared) && !store.combine && !store.streams() &&
         std::ranges::all_of(stage.levels, [](const Level& level) {
           return level.role == Role::Parallel && level.kind != LevelKind::Ragged;
         });
}

Expr extent_of(ExprPool& exprs, const Level& level) { return exprs.sub(level.end, level.begin); }

}  // namespace

size_t levels_in_copied_run(Routine& routine) {
  const Stage& stage = routine.stage;
  if (!only_copies(stage)) return 0;
  ExprPool& exprs = routine.exprs;
  size_t count = 0;
  VariableSet variables = 0;
  Expr length = exprs.integer(1);
  Expr place = exprs.integer(0);
  const auto is_adjacent = [&](Expr offset) {
    const Address rest = analyse_address(exprs, exprs.sub(offset, place), variables);
    return rest.steps.empty() && rest.irregular->variables == 0;
  };
  const Store& store = stage.stores[0];
  std::vector<Expr> offsets{store.index[0]};
  if (store.value->kind == ExprKind::Load) offsets.push_back(store.value->operands[0]);
  for (const Level& level : std::views::reverse(stage.levels)) {
    variables |= bit_of(level.variable);
    place = exprs.add(place, exprs.mul(exprs.variable(level.variable), length));
    if (!std::ranges::all_of(offsets, is_adjacent)) break;
    length = exprs.mul(length, extent_of(exprs, level));
    ++count;
  }
  // A call for each run pays only if runs are known to be long, or if a block is a single run.
  const int64_t bytes = length->as_integer().value_or(0) * bytes_of(store.value->dtype);
  return count == stage.levels.size() || bytes >= kPage ? count : 0;
}

void emit_copy(Builder& builder, Routine& routine, size_t levels_in_run) {
  const Stage& stage = routine.stage;
  const Store& store = stage.stores[0];
  const DType dtype = store.value->dtype;
  const Schedule scalars;
  Tile tile(builder);
  Expressions values(builder, routine.exprs, stage, scalars, tile);
  const std::span levels(stage.levels);

  values.for_each_iteration(levels.first(levels.size() - levels_in_run), [&] {
    llvm::Value* bytes = builder.getInt64(bytes_of(dtype));
    for (const Level& level : levels.last(levels_in_run)) {
      values.define(routine.exprs.variable(level.variable), values.value(level.begin));
      bytes = builder.CreateMul(bytes, values.value(extent_of(routine.exprs, level)));
    }
    // An offset may load an index, which need not be valid if there is nothing to copy.
    when(builder, builder.CreateIsNotNull(bytes), [&] {
      const auto scope = values.scope();
      llvm::Value* to = values.address(store.buffer, dtype, values.value(store.index[0]));
      if (store.value->kind == ExprKind::Load) {
        llvm::Value* offset = values.value(store.value->operands[0]);
        builder.CreateMemMove(to, {}, values.address(store.value->id, dtype, offset), {}, bytes);
      } else {
        builder.CreateMemSet(to, builder.getInt8(0), bytes, {});
      }
    });
  });
}

}  // namespace serried::cpu
