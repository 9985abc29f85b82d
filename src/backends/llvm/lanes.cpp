#include "backends/llvm/lanes.h"

#include <bit>

#include "backends/levels.h"
#include "backends/llvm/address.h"
#include "core/algorithm.h"
#include "cost/model.h"

namespace serried::cpu {
namespace {

// The largest distance between the starts of neighbouring windows that may share a vector.
constexpr int64_t kLongestHop = 8;
// In a longer window, the horizontal reduction at the end is no longer the main cost.
constexpr int64_t kLongestWindow = 256;
constexpr int64_t kLeastWindows = 16;

// If it does not matter which row an element is in, replaces the loops over rows and over their
// elements with a single loop over all of the block's elements.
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

/// Recognises a reduction over sliding windows, as in pooling. The innermost level `k` must be
/// reduced, the level `w` around it parallel, and every load that depends on both must have the
/// form `x[base + hop * w + k]`. Returns the hop if `reduce_windows_side_by_side` should apply.
std::optional<int64_t> hop_of_windows(Routine& routine) {
  const Stage& stage = routine.stage;
  if (stage.levels.size() < 2 || std::ranges::any_of(stage.stores, &Store::for_each_term))
    return std::nullopt;
  const Level& windows = stage.levels.end()[-2];
  const Level& within = stage.levels.back();
  if (windows.role != Role::Parallel || windows.kind == LevelKind::Ragged ||
      windows.end->as_integer().value_or(kLeastWindows) < kLeastWindows ||
      within.role != Role::Reduced || within.kind != LevelKind::Dense ||
      within.variable == kPosition)
    return std::nullopt;

  const VariableSet both = bit_of(windows.variable) | bit_of(within.variable);
  std::optional<int64_t> hop;
  for (const Expr load : post_order(stage.sinks())) {
    if (load->kind != ExprKind::Load || (load->operands[0]->variables & both) != both) continue;
    const Address address = analyse_address(routine.exprs, load->operands[0], both);
    const int64_t step = address.step(windows.variable);
    if (address.irregular->variables != 0 || address.step(within.variable) != 1 ||
        hop.value_or(step) != step)
      return std::nullopt;
    hop = step;
  }
  const int64_t size = within.end->as_integer().value_or(0);
  if (size > kLongestWindow) return std::nullopt;
  const bool fits = hop == 1 || (hop > 1 && hop <= kLongestHop && size > hop && size % *hop == 0);
  return fits ? hop : std::nullopt;
}

// Vectorises across overlapping windows. With one window in each vector, every result would need a
// horizontal reduction of a whole vector. But one hop from each of several neighbouring windows is
// also contiguous in memory, so the loop over the hops moves outside. With a hop of 2:
//
//   for w: for k in 0..6: x[2w + k]   becomes   for h in 0..3: for w: for k in 0..2: x[2w + 2h + k]
void reduce_windows_side_by_side(Routine& routine) {
  const auto hop = hop_of_windows(routine);
  std::vector<Level>& levels = routine.stage.levels;
  if (!hop) return;
  if (hop == 1) return std::swap(levels.end()[-2], levels.back());
  const VariableId fresh = std::ranges::max(levels, {}, &Level::variable).variable + 1;
  if (fresh == kMostVariables) return;

  ExprPool& exprs = routine.exprs;
  Level hops = levels.back();
  hops.variable = fresh;
  hops.end = exprs.integer(hops.end->as_integer().value_or(0) / *hop);
  const Expr within = exprs.variable(levels.back().variable);
  const Expr both = exprs.add(exprs.mul(exprs.variable(fresh), exprs.integer(*hop)), within);
  routine.stage.rewrite([&](Expr expr) { return substitute(exprs, expr, within, both); });
  levels.back().end = exprs.integer(*hop);
  levels.insert(levels.end() - 2, hops);
}

/// Gives each level its lanes. A budget for the whole tile follows from register pressure. The
/// levels then draw on it from the innermost outwards, until the tile fills two vectors or a level
/// gets lanes for only some of its iterations. Throughout, `taken` is the product of the lanes that
/// the inner levels already have.
class LaneChooser {
 public:
  LaneChooser(Routine& routine, const Machine& machine)
      : routine_(routine), machine_(machine), cost_(cost_of(routine.stage.sinks())) {
    int accumulator_bytes = 0;
    int widest = 4;
    for (const Expr expr : post_order(routine.stage.sinks())) {
      if (expr->kind == ExprKind::Load) accesses_.emplace_back(expr->operands[0], expr->dtype);
      if (expr->kind == ExprKind::Reduce || expr->kind == ExprKind::Scan) {
        accumulator_bytes += std::max(4, bytes_of(expr->dtype));
      }
      if (expr->dtype == DType::F64) widest = 8;
    }
    for (const Store& store : routine.stage.stores)
      accesses_.emplace_back(store.index[0], store.value->dtype);

    vector_ = machine.vector_bytes / widest;
    // Accumulators get half of the registers.
    const int registers = machine.vector_bytes * machine.vector_registers / 2;
    budget_ = std::min({kMostLanes, registers / std::max(accumulator_bytes, widest),
                        is_spilling(cost_) ? 2 * vector_ : kMostLanes});
    // Each lane of a gather needs a register for its address, so a single loop that gathers gets
    // only one vector. Costly addresses are the exception: their latency stalls the loop unless the
    // addresses of a second vector are computed at the same time.
    std::vector<Expr> gathered;
    for (const auto& [offset, dtype] : accesses_) {
      if (offset->loads) gathered.push_back(offset);
    }
    if (routine.stage.levels.size() == 1 && !gathered.empty() &&
        is_cheap_address(cost_of(gathered)))
      budget_ = vector_;
    budget_ = std::max(vector_, static_cast<int>(std::bit_floor(static_cast<unsigned>(budget_))));
  }

  std::vector<Loop> choose() {
    std::vector<Loop> loops =
        map_each(routine_.stage.levels, [](const Level& level) { return Loop{level}; });
    int taken = 1;
    for (auto loop = loops.rbegin(); loop != loops.rend() && taken < 2 * vector_; ++loop) {
      const int lanes = lanes_for(loop->level, taken);
      if (lanes < 2 || !pays(loop->level, lanes, taken)) continue;
      loop->lanes = lanes;
      taken *= lanes;
      if (!loop->is_whole()) break;
    }
    return loops;
  }

 private:
  int lanes_for(const Level& level, int taken) const {
    const Stage& stage = routine_.stage;
    const bool has_rows_inside =
        level.kind == LevelKind::Outer && stage.find(LevelKind::Ragged) != nullptr;
    // Ordered iterations depend on each other. Rows differ in length, so they cannot share one
    // inner loop over their elements.
    if (level.role == Role::Ordered || has_rows_inside) return 1;
    const auto fitting = [&](int lanes) {
      return static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes / taken)));
    };
    // Most rows are short, so a ragged level gets only one vector. If the body is so cheap that
    // idle lanes hardly matter, it gets a cache line.
    if (level.kind == LevelKind::Ragged) {
      const int line = vector_ * static_cast<int>(kCacheLine) / machine_.vector_bytes;
      return is_narrow(taken) ? fitting(is_light(cost_) ? std::min(line, budget_) : vector_) : 1;
    }

    const auto extent = level.end->as_integer();
    if (extent && *extent <= budget_ / taken) return static_cast<int>(*extent);
    // Each trip of a parallel loop runs the sequential loops again, so it gets the whole budget.
    const bool has_sequential = stage.has(Role::Reduced) || stage.has(Role::Ordered);
    if (extent && level.role == Role::Parallel && has_sequential && taken == 1) return budget_;
    return fitting(
        std::min(budget_, (level.role == Role::Reduced && taken == 1 ? 4 : 2) * vector_));
  }

  /// Whether an iteration is estimated to be no slower with `lanes` lanes than as scalar code. The
  /// arithmetic is shared among the lanes of a vector, but an access that cannot be one vector
  /// instruction has to move each lane separately.
  bool pays(const Level& level, int lanes, int taken) const {
    const VariableId variable = level.variable;
    const auto scattered = std::ranges::count_if(accesses_, [&](const auto& access) {
      const auto [offset, dtype] = access;
      const Address address = analyse_address(routine_.exprs, offset, bit_of(variable));
      const bool always_masked = level.kind == LevelKind::Ragged && address.step(variable) != 0;
      return address.irregular->variables != 0 || std::abs(address.step(variable)) > 4 * taken ||
             (always_masked && bytes_of(dtype) < 4 && !machine_.masks_small_lanes);
    });
    const double work = cost_ + count_of(routine_.stage.stores) + 1;
    const double together =
        std::min<double>(lanes, std::max(1.0, static_cast<double>(vector_) / taken));
    // About half the lanes of a ragged level are past the end of a short row, and are moved anyway.
    const double moves = static_cast<double>(scattered) * (level.kind == LevelKind::Ragged ? 2 : 1);
    return work / together + machine_.lane_cost * moves <= work;
  }

  Routine& routine_;
  const Machine& machine_;
  int cost_;
  std::vector<std::pair<Expr, DType>> accesses_;  // the offset of each load and store
  int vector_;                                    // the lanes in one hardware vector
  int budget_;                                    // the most lanes that the tile may have
};

}  // namespace

std::vector<Loop> choose_lanes(Routine& routine, const Machine& machine) {
  flatten_rows(routine);
  simplify_levels(routine);
  reduce_windows_side_by_side(routine);
  return LaneChooser(routine, machine).choose();
}

}  // namespace serried::cpu
