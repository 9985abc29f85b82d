#include "backends/gpu/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/algorithm.h"
#include "core/polynomial.h"
#include "cost/machine.h"
#include "loops/interpreter.h"
#include "loops/printer.h"

namespace serried::gpu {
namespace {

constexpr GpuMachine kGpu;
constexpr int64_t kLeastIterations = 4;  // for each thread of a team
constexpr int64_t kShortestPiece = 256;
/// A `piece_bits` so large that no whole piece fits in any result's iterations.
constexpr int kNoPieces = 62;

int64_t floor_pow2(int64_t x) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(x, 1)));
}
int64_t ceil_pow2(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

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

std::string to_string(const Layout& layout) {
  std::vector<std::string> results;
  std::vector<std::string> iterations;
  if (layout.walks_rows) {
    results.push_back(variable_name(kRow));
    iterations.push_back(variable_name(kPosition));
  }
  for (const Level& level : layout.parallel) results.push_back(variable_name(level.variable));
  for (const Level& level : layout.sequential) iterations.push_back(variable_name(level.variable));
  const bool has_teams = layout.has_iterations && !layout.is_serial;
  std::string text = has_teams ? "a team" : "a thread";
  if (!results.empty()) text += " for each " + join(results, std::identity());
  if (!iterations.empty())
    text += (has_teams ? "; shares " : "; runs through ") + join(iterations, std::identity());
  return text;
}

Plan plan_launches(const Layout& layout, Rows rows, std::span<const int64_t> symbols, int threads) {
  const int64_t row_count = layout.walks_rows ? rows.end - rows.begin : 1;
  const int64_t width = iterations_of(layout.parallel, rows, symbols);
  const int64_t results = checked_mul(row_count, width);
  if (results == 0) return {{}, kNoPieces};
  if (!layout.has_iterations || layout.is_serial)
    return {{{Phase::Results, results, 1}}, kNoPieces};

  // A team is large enough to keep the device busy, and to fill a warp if its loads can be
  // coalesced. But each of its threads should get kLeastIterations, and it must fit in a group.
  const auto team_for = [&](int64_t jobs, int64_t iterations) {
    const int64_t wanted = std::max(ceil_pow2(kGpu.busy_threads / jobs),
                                    layout.iterations_are_adjacent ? kGpu.warp : 1);
    // Leave room in the group for several teams side by side, so that adjacent threads access
    // results that are adjacent in memory.
    const int64_t abreast =
        layout.iterations_are_adjacent ? 1 : floor_pow2(std::min(width, kGpu.warp));
    return std::min(
        {wanted, floor_pow2(iterations / kLeastIterations), floor_pow2(threads / abreast)});
  };
  const int64_t iterations = checked_mul(layout.walks_rows ? rows.elements : 1,
                                         iterations_of(layout.sequential, rows, symbols));
  const Launch whole{Phase::Results, results, team_for(results, iterations / row_count)};
  // A length near the square root balances the two launches: a piece has about as many iterations
  // as a result has pieces.
  const int64_t length =
      ceil_pow2(std::max(kShortestPiece, static_cast<int64_t>(std::sqrt(iterations))));
  const bool keeps_device_busy = !layout.walks_rows && results * whole.team >= kGpu.busy_threads;
  if (iterations < std::max(2 * length, 4 * kLeastIterations * whole.team) || keeps_device_busy)
    return {{whole}, kNoPieces};

  const int64_t pieces = iterations / length * width;
  const int64_t team = team_for(pieces, length);
  Plan plan{{{Phase::SumPieces, pieces, team}, whole}, std::countr_zero<uint64_t>(length), pieces};
  if (layout.is_ordered) plan.launches.push_back({Phase::ScanPieces, pieces, team});
  return plan;
}

}  // namespace serried::gpu
