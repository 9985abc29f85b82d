#include "backends/llvm/lanes.h"

#include <bit>

#include "backends/levels.h"
#include "backends/llvm/address.h"
#include "core/algorithm.h"
#include "cost/model.h"

namespace serried::cpu {
namespace {

constexpr int64_t kLongestHop = 8;  // from one window to the next, if they are to share a vector
constexpr int64_t kLongestWindow = 256;  // beyond this, the fold is no longer what costs
constexpr int64_t kLeastWindows = 16;
constexpr int kSpillingCost = 48;  // above this, unrolling only spills registers

// A stage that treats all elements alike runs over the block's elements in one loop.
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

/// The distance between the windows that the last level reduces, if they overlap, and if nothing
/// else moves with both that level and the one before it.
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

// One hop of each of several windows makes a whole vector, whereas a window to a vector would have
// its lanes folded for each result. So the loop over the hops goes outside.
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
                        cost_ > kSpillingCost ? 2 * vector_ : kMostLanes});
    // Each lane of a gather takes a register for its address. But a long formula for an address
    // holds up all else, unless a second vector's runs beside it.
    std::vector<Expr> gathered;
    for (const auto& [offset, dtype] : accesses_) {
      if (offset->loads) gathered.push_back(offset);
    }
    if (routine.stage.levels.size() == 1 && !gathered.empty() && cost_of(gathered) <= kCheapAddress)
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
    if (level.role == Role::Ordered || has_rows_inside) return 1;
    const auto fitting = [&](int lanes) {
      return static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes / taken)));
    };
    // Most rows are short, so they get one vector, or a cache line if idle lanes cost little.
    if (level.kind == LevelKind::Ragged) {
      const int line = vector_ * static_cast<int>(kCacheLine) / machine_.vector_bytes;
      return is_narrow(taken) ? fitting(is_light(cost_) ? std::min(line, budget_) : vector_) : 1;
    }

    const auto extent = level.end->as_integer();
    if (extent && *extent <= budget_ / taken) return static_cast<int>(*extent);
    // Each pass of a parallel level runs the sequential ones again, so it should take all it can.
    const bool has_sequential = stage.has(Role::Reduced) || stage.has(Role::Ordered);
    if (extent && level.role == Role::Parallel && has_sequential && taken == 1) return budget_;
    return fitting(
        std::min(budget_, (level.role == Role::Reduced && taken == 1 ? 4 : 2) * vector_));
  }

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
    // A lane is moved even if it is past the end of a short row, as half of them are.
    const double moves = static_cast<double>(scattered) * (level.kind == LevelKind::Ragged ? 2 : 1);
    return work / together + machine_.lane_cost * moves <= work;
  }

  Routine& routine_;
  const Machine& machine_;
  int cost_;
  std::vector<std::pair<Expr, DType>> accesses_;
  int vector_;  // lanes
  int budget_;
};

}  // namespace

std::vector<Loop> choose_lanes(Routine& routine, const Machine& machine) {
  flatten_rows(routine);
  simplify_levels(routine);
  reduce_windows_side_by_side(routine);
  return LaneChooser(routine, machine).choose();
}

}  // namespace serried::cpu
