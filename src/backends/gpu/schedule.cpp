#include "backends/gpu/schedule.h"

#include <algorithm>
#include <bit>

#include "core/algorithm.h"
#include "core/polynomial.h"
#include "cost/teams.h"
#include "loops/interpreter.h"
#include "loops/printer.h"

namespace serried::gpu {
namespace {

int64_t iterations_of(const std::vector<Level>& levels, Rows rows,
                      std::span<const int64_t> symbols) {
  int64_t count = 1;
  for (const Level& level : levels) {
    count = checked_mul(count, level.kind == LevelKind::Dense   ? evaluate_size(level.end, symbols)
                               : level.kind == LevelKind::Outer ? rows.end
                                                                : rows.elements);
  }
  return count;
}

bool must_run_in_order(const Stage& stage) {
  const auto updates = [](const Store& store) { return store.combine.has_value(); };
  // A parallel scan multiplies runs of floats separately, and the product of a run may overflow
  // although no running product does. A second operand is a decay, which is multiplied likewise.
  const auto multiplies_floats = [](Expr expr) {
    return expr->kind == ExprKind::Scan && is_float(expr->dtype) &&
           (expr->op == ScalarOp::Mul || expr->operands.size() > 1);
  };
  return std::ranges::any_of(stage.stores, updates) ||
         std::ranges::any_of(post_order(stage.sinks()), multiplies_floats);
}

}  // namespace

Layout::Layout(const Stage& stage)
    : ragged(stage.find(LevelKind::Ragged)),
      walks_rows(ragged != nullptr && ragged->role != Role::Parallel),
      seeks_row(ragged != nullptr && !walks_rows && stage.tells_rows_apart()),
      has_iterations(stage.has(Role::Reduced) || stage.has(Role::Ordered)),
      iterations_are_adjacent(has_iterations && stage.levels.back().role != Role::Parallel),
      is_ordered(stage.has(Role::Ordered)),
      is_descending(std::ranges::any_of(stage.levels, &Level::descending)),
      is_serial(must_run_in_order(stage)) {
  for (const Level& level : stage.levels) {
    if (level.kind == LevelKind::Outer && ragged != nullptr) continue;
    if (level.kind == LevelKind::Ragged && walks_rows) continue;
    (level.role == Role::Parallel ? parallel : sequential).push_back(level);
  }
}

std::string to_string(const Layout& layout, const Plan& plan) {
  const auto launch = std::ranges::find(plan.launches, Phase::Results, &Launch::phase);
  if (launch == plan.launches.end()) return "no launch";
  std::vector<std::string> results;
  std::vector<std::string> iterations;
  if (layout.walks_rows) {
    results.push_back(variable_name(kRow));
    iterations.push_back(variable_name(kPosition));
  }
  for (const Level& level : layout.parallel) results.push_back(variable_name(level.variable));
  for (const Level& level : layout.sequential) iterations.push_back(variable_name(level.variable));
  const bool has_teams = launch->team > 1;
  std::string text = has_teams ? fmt::format("a team of {}", launch->team) : "a thread";
  const std::string each = launch->each > 1 ? fmt::format("{} of ", launch->each) : "";
  if (!results.empty()) text += " for each " + each + join(results, std::identity());
  if (!iterations.empty())
    text += (has_teams ? "; shares " : "; runs through ") + join(iterations, std::identity());
  for (int tier = 1; tier <= launch->tiers; ++tier) {
    text += fmt::format("{} {}", tier == 1 ? "; pieces of" : " and",
                        int64_t{1} << (tier * plan.piece_bits));
  }
  return text;
}

Plan plan_launches(const Layout& layout, Rows rows, std::span<const int64_t> symbols, int threads) {
  const int64_t row_count = layout.walks_rows ? rows.end - rows.begin : 1;
  const int64_t width = iterations_of(layout.parallel, rows, symbols);
  const int64_t results = checked_mul(row_count, width);
  if (results == 0) return {};

  Plan plan;
  Launch whole{Phase::Results, results, 1};
  if (!layout.has_iterations) {
    whole.each = results_for_a_thread(results);
  } else if (!layout.is_serial) {
    const TeamModel teams{threads, width, layout.iterations_are_adjacent};
    const int64_t iterations = checked_mul(layout.walks_rows ? rows.elements : 1,
                                           iterations_of(layout.sequential, rows, symbols));
    whole.team = teams.team_for(results, iterations / row_count);
    // Many rows do not prove that the device is busy, since one of them may hold most elements.
    const bool may_be_skewed = row_count > 1;
    const auto [most_tiers, length] =
        tiers_for(iterations, whole.team, may_be_skewed, layout.is_ordered);
    plan.piece_bits = std::countr_zero<uint64_t>(length);
    if (may_be_skewed || !fills_device(results * whole.team)) {
      for (int64_t left = iterations;
           whole.tiers < most_tiers && is_worth_cutting(left, length, whole.team); ++whole.tiers) {
        left /= length;
        const int64_t pieces = left * width;
        plan.launches.push_back(
            {Phase::SumPieces, pieces, teams.team_for(pieces, length), whole.tiers});
        plan.slots += pieces;
      }
    }
  }
  plan.launches.push_back(whole);
  if (layout.is_ordered && whole.tiers > 0)
    plan.launches.push_back({Phase::ScanPieces, plan.slots, plan.launches[0].team});
  if (layout.seeks_row && is_worth_finding_rows_first(rows.elements, results * whole.team)) {
    plan.table_length = rows.elements;
    plan.launches.insert(plan.launches.begin(), {Phase::FindRows, rows.elements, 1});
  }
  return plan;
}

}  // namespace serried::gpu
