#include "backends/levels.h"

#include <algorithm>
#include <functional>

namespace serried {
namespace {

// A reshape leaves `i / 4` and `i % 4` in indices, which are not linear. Splitting the level of `i`
// into two, with i = 4 * major + minor, makes them plain variables. This splits one such level, if
// the divisor divides its extent, and returns whether it found one.
bool split_a_divided_level(Routine& routine) {
  Stage& stage = routine.stage;
  ExprPool& exprs = routine.exprs;
  VariableId fresh = kFirstDense;
  for (const Level& level : stage.levels) fresh = std::max(fresh, level.variable + 1);
  if (fresh == kMostVariables) return false;

  for (const Expr quotient : stage.expressions()) {
    if (!quotient->is(ScalarOp::Div) || quotient->operands[0]->kind != ExprKind::Variable) continue;
    const Expr whole = quotient->operands[0];
    const Expr divisor = quotient->operands[1];
    const auto level = std::ranges::find(stage.levels, whole->id, &Level::variable);
    const int64_t inner = divisor->as_integer().value_or(0);
    const int64_t extent = level->end->as_integer().value_or(0);
    if (inner < 2 || extent < inner || extent % inner != 0 || level->role == Role::Ordered)
      continue;

    const Expr minor = exprs.variable(fresh);
    ExprRewriter split(exprs, [&](Expr old, const std::vector<Expr>& /*operands*/) -> Expr {
      if (old == quotient) return whole;
      if (old->is(ScalarOp::Rem) && old->operands == quotient->operands) return minor;
      return old == whole ? exprs.add(exprs.mul(whole, divisor), minor) : nullptr;
    });
    stage.rewrite(std::ref(split));
    level->end = exprs.integer(extent / inner);
    stage.levels.insert(level + 1, {LevelKind::Dense, level->role, fresh, level->begin, divisor});
    return true;
  }
  return false;
}

}  // namespace

void flatten_rows(Routine& routine) {
  Stage& stage = routine.stage;
  const auto ragged = std::ranges::find(stage.levels, LevelKind::Ragged, &Level::kind);
  if (ragged == stage.levels.end() || stage.tells_rows_apart()) return;
  const Level& outer = *(ragged - 1);
  const auto start_of = [&](Expr row) {
    return substitute(routine.exprs, ragged->begin, routine.exprs.variable(kRow), row);
  };
  *ragged = {LevelKind::Dense, ragged->role, kPosition, start_of(outer.begin), start_of(outer.end)};
  stage.levels.erase(ragged - 1);
}

void drop_unit_levels(Routine& routine) {
  Stage& stage = routine.stage;
  ExprPool& exprs = routine.exprs;
  for (const Level& level : std::vector(stage.levels)) {
    if (level.role != Role::Parallel || level.end->as_integer() != 1) continue;
    stage.rewrite([&](Expr expr) {
      return substitute(exprs, expr, exprs.variable(level.variable), level.begin);
    });
    std::erase(stage.levels, level);
  }
}

void simplify_levels(Routine& routine) {
  while (split_a_divided_level(routine)) {
  }
  drop_unit_levels(routine);
}

}  // namespace serried
