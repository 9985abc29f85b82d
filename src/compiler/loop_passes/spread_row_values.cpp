#include "compiler/loop_passes/spread_row_values.h"

#include "core/algorithm.h"

namespace serried {
namespace {

bool is_of_row(Expr expr) { return expr->variables == bit_of(kRow); }

/// The maximal subexpressions of the stage that depend on the row alone. The list is empty if
/// copying them would not let the stage run as a flat loop.
std::vector<Expr> row_values_of(const Stage& stage) {
  const auto is_parallel = [](const Level& level) { return level.role == Role::Parallel; };
  if (stage.levels.size() != 2 || stage.is_nested() || !stage.is_per_element() ||
      !std::ranges::all_of(stage.levels, is_parallel) ||
      std::ranges::any_of(stage.sinks(), is_of_row))
    return {};
  std::vector<Expr> values;
  for (const Expr user : post_order(stage.sinks())) {
    if (is_of_row(user)) continue;
    for (const Expr operand : user->operands) {
      if (!is_of_row(operand) || contains(values, operand)) continue;
      // A load such as b[row, pos] must keep `row` as its index, because that is how alignment
      // analysis knows that a block reads only its own rows.
      if (user->kind == ExprKind::Load && operand->kind == ExprKind::Variable) return {};
      values.push_back(operand);
    }
  }
  return values;
}

/// If spreading pays, rewrites `stage` to read the copies, and returns the stage that writes them,
/// which must run first.
std::optional<Stage> spread_for(Program& program, Stage& stage, const Kernel& kernel,
                                const CostModel& costs) {
  const Size& elements = kernel.partition->elements;
  const double length = estimate(elements, program.hints) / estimate(kernel.rows, program.hints);
  const std::vector<Expr> values = row_values_of(stage);
  const int cost = cost_of(stage.sinks()) - cost_of(values);
  if (values.empty() || !costs.pays_to_spread(cost, count_of(values), length)) return std::nullopt;
  ExprPool& exprs = program.exprs;
  const Index position{exprs.variable(kPosition)};
  Stage copies{.levels = stage.levels, .after = stage.after, .origins = {stage.origins[0]}};
  for (const Expr value : values) {
    const Buffer scratch{Storage::ElementScratch, value->dtype, {elements}, stage.origins[0]};
    copies.stores.push_back({program.add_buffer(scratch), position, value});
  }
  ExprRewriter copied(exprs, [&](Expr old, const std::vector<Expr>& /*operands*/) -> Expr {
    if (!contains(values, old)) return nullptr;
    return exprs.load(copies.stores[place_of(old, values)].buffer, old->dtype, position,
                      exprs.always());
  });
  stage.rewrite(std::ref(copied));
  stage.levels = copies.levels;
  return copies;
}

}  // namespace

void spread_row_values(Program& program, const CostModel& costs) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || !kernel->partition) continue;
    for (Stage& stage : std::exchange(kernel->stages, {})) {
      if (auto copies = spread_for(program, stage, *kernel, costs))
        kernel->stages.push_back(std::move(*copies));
      kernel->stages.push_back(std::move(stage));
    }
  }
}

}  // namespace serried
