#include "backends/llvm/lanes.h"

#include "backends/levels.h"
#include "backends/llvm/address.h"
#include "core/algorithm.h"
#include "cost/tiles.h"

namespace serried::cpu {
namespace {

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
  const bool is_legal = hop == 1 || (hop > 1 && size > hop && size % *hop == 0);
  return is_legal && pays_to_align_windows(windows.end->as_integer(), size, *hop) ? hop
                                                                                  : std::nullopt;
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

// Ordered iterations depend on each other. Rows differ in length, so they cannot share one inner
// loop over their elements.
bool may_have_lanes(const Stage& stage, const Level& level) {
  const bool is_in_order =
      level.role == Role::Reduced && std::ranges::any_of(post_order(stage.sinks()), adds_in_order);
  return level.role != Role::Ordered && !is_in_order &&
         (level.kind != LevelKind::Outer || stage.find(LevelKind::Ragged) == nullptr);
}

}  // namespace

std::vector<Loop> choose_lanes(Routine& routine, const Machine& machine) {
  flatten_rows(routine);
  simplify_levels(routine);
  reduce_windows_side_by_side(routine);

  const Stage& stage = routine.stage;
  const TileModel model(stage, machine);
  const auto accesses = stage.accesses();
  std::vector<Loop> loops = map_each(stage.levels, [](const Level& level) { return Loop{level}; });
  int taken = 1;
  for (auto loop = loops.rbegin(); loop != loops.rend() && !model.is_full(taken); ++loop) {
    const Level& level = loop->level;
    const int lanes = may_have_lanes(stage, level) ? model.lanes_for(level, taken) : 1;
    if (lanes < 2) continue;
    const auto scattered = std::ranges::count_if(accesses, [&](const auto& access) {
      const Address address = analyse_address(routine.exprs, access.offset, bit_of(level.variable));
      return address.irregular->variables != 0 ||
             model.moves_lanes_apart(level, address.step(level.variable), access.dtype, taken);
    });
    if (!model.pays(level, lanes, taken, scattered)) continue;
    loop->lanes = lanes;
    taken *= lanes;
    // Lanes on an outer level would not be adjacent to these in memory.
    if (!loop->is_whole()) break;
  }
  return loops;
}

}  // namespace serried::cpu
