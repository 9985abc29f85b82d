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

struct Interval {
  int64_t least;
  int64_t most;
};

/// The values of an index that adds and subtracts the variables of levels with constant bounds.
std::optional<Interval> interval_of(Expr expr, const Stage& stage) {
  constexpr int64_t kLargest = int64_t{1} << 40;  // so that no sum overflows
  if (expr->dtype != DType::I64) return std::nullopt;
  if (const auto value = expr->as_integer()) {
    return -kLargest < *value && *value < kLargest ? std::optional(Interval{*value, *value})
                                                   : std::nullopt;
  }
  if (expr->kind == ExprKind::Variable) {
    const auto level = std::ranges::find(stage.levels, expr->id, &Level::variable);
    if (level == stage.levels.end() || level->begin->as_integer() != 0) return std::nullopt;
    const auto end = level->end->as_integer();
    return end > 0 ? std::optional(Interval{0, *end - 1}) : std::nullopt;
  }
  if (!expr->is(ScalarOp::Add) && !expr->is(ScalarOp::Sub)) return std::nullopt;
  const auto a = interval_of(expr->operands[0], stage);
  const auto b = a ? interval_of(expr->operands[1], stage) : std::nullopt;
  if (!b) return std::nullopt;
  return expr->is(ScalarOp::Add) ? Interval{a->least + b->least, a->most + b->most}
                                 : Interval{a->least - b->most, a->most - b->least};
}

// Removes the comparisons that hold in every iteration, such as those of a padding that only crops.
void drop_true_comparisons(Routine& routine) {
  ExprRewriter decided(routine.exprs, [&](Expr old, const std::vector<Expr>& /*operands*/) -> Expr {
    if (!old->is(ScalarOp::Le) && !old->is(ScalarOp::Lt)) return nullptr;
    const auto a = interval_of(old->operands[0], routine.stage);
    const auto b = interval_of(old->operands[1], routine.stage);
    const bool holds = a && b && (old->is(ScalarOp::Le) ? a->most <= b->least : a->most < b->least);
    return holds ? routine.exprs.always() : nullptr;
  });
  routine.stage.rewrite(std::ref(decided));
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
  drop_true_comparisons(routine);
  while (split_a_divided_level(routine)) {
  }
  drop_unit_levels(routine);
}

}  // namespace serried
