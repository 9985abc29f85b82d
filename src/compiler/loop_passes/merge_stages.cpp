#include "compiler/loop_passes/merge_stages.h"

#include "core/algorithm.h"
#include "cost/model.h"

namespace serried {
namespace {

constexpr size_t kLargestStage = 400;  // expressions; compile time grows faster than their number

bool writes_any(const Stage& writer, const std::set<BufferId>& buffers) {
  return std::ranges::any_of(writer.stores,
                             [&](const Store& store) { return buffers.contains(store.buffer); });
}

std::vector<Level> kept_levels(const Stage& stage) {
  std::vector<Level> levels = stage.levels;
  std::erase_if(levels, [](const Level& level) { return level.role == Role::Reduced; });
  return levels;
}

// Such results come one at a time, whereas a stage of its own would take a vector of rows.
bool has_narrow_results(const Stage& stage) {
  double width = 1;
  for (const Level& level : kept_levels(stage)) {
    if (level.kind != LevelKind::Dense) continue;
    const auto extent = level.end->as_integer();
    if (!extent) return false;
    width *= static_cast<double>(*extent);
  }
  return is_narrow(width);
}

bool loops_fit(const Stage& first, const Stage& second) {
  if (first.has(Role::Ordered) || second.has(Role::Ordered)) return false;
  if (first.levels == second.levels) return true;
  return kept_levels(first) == second.levels && writes_any(first, second.reads()) &&
         (!has_narrow_results(first) || is_light(cost_of(second.sinks())));
}

/// Whether a stage that reduces nothing should run in the loops of one that does.
bool can_ride_along(const Stage& rider, const Stage& reducing) {
  // Rows are short, and a stage of its own runs across them. An outer reduction runs in strips.
  if (reducing.find(LevelKind::Ragged) != nullptr || !reducing.has(Role::Reduced) ||
      !std::ranges::is_sorted(reducing.levels, {}, &Level::role) || !rider.checks.empty())
    return false;
  std::vector<Level> levels = reducing.levels;
  for (Level& level : levels) level.role = Role::Parallel;
  const std::set<BufferId> buffers = reducing.buffers();
  const auto is_shared = [&](BufferId buffer) { return buffers.contains(buffer); };
  return rider.levels == levels && std::ranges::any_of(rider.buffers(), is_shared);
}

std::optional<Stage> merged(ExprPool& exprs, Stage first, Stage second, Capabilities capabilities) {
  if (!loops_fit(first, second)) {
    const auto [rider, reducing] =
        first.has(Role::Reduced) ? std::tie(second, first) : std::tie(first, second);
    if (!capabilities.stores_while_reducing || !can_ride_along(rider, reducing))
      return std::nullopt;
    rider.levels = reducing.levels;
    for (Store& store : rider.stores) store.for_each_term = true;
  }
  ExprRewriter forwarded(exprs, [&](Expr old, const std::vector<Expr>& /*operands*/) -> Expr {
    if (old->kind != ExprKind::Load) return nullptr;
    for (const Store& store : first.stores) {
      if (store.buffer == old->id && store.index == old->indices() && !old->is_guarded())
        return store.value;
    }
    return nullptr;
  });
  second.rewrite(std::ref(forwarded));
  if (writes_any(first, second.reads())) return std::nullopt;

  Stage both = first;
  both.stores = concatenated(first.stores, second.stores);
  both.checks = concatenated(first.checks, second.checks);
  both.after.merge(second.after);
  for (const Origin& origin : second.origins) both.credit(origin);
  const std::vector<Expr> expressions = both.expressions();
  const bool nested = std::ranges::any_of(expressions, [](Expr expr) {
    return expr->kind == ExprKind::Reduce && expr->operands[0]->aggregates;
  });
  const bool needs_total_early = std::ranges::any_of(both.stores, [](const Store& store) {
    return store.for_each_term && store.value->aggregates;
  });
  const bool is_too_large =
      expressions.size() > kLargestStage || both.buffers().size() > capabilities.most_buffers;
  return nested || needs_total_early || is_too_large ? std::nullopt : std::optional(both);
}

/// A stage, and what it reads.
using Reader = std::pair<Stage, std::set<BufferId>>;

// Merges a stage with an earlier one, if either can move past those between them.
void append(ExprPool& exprs, std::vector<Reader>& stages, const Stage& last,
            Capabilities capabilities) {
  const std::set<BufferId> reads = last.reads();
  std::set<BufferId> read_between;
  bool can_move_up = true;
  // A value that is forwarded into an inner reduction would be computed for each of its terms.
  const bool stays_apart = last.is_nested();
  for (auto earlier = stages.end(); !stays_apart && earlier != stages.begin();) {
    const auto& [stage, its_reads] = *--earlier;
    const bool can_meet = can_move_up || !writes_any(stage, read_between);
    if (const auto both = can_meet ? merged(exprs, stage, last, capabilities) : std::nullopt) {
      const auto place = stages.erase(earlier);
      stages.emplace(can_move_up ? place : stages.end(), *both, both->reads());
      return;
    }
    can_move_up = can_move_up && !writes_any(stage, reads);
    read_between.insert(its_reads.begin(), its_reads.end());
  }
  stages.emplace_back(last, reads);
}

}  // namespace

void merge_stages(Program& program, Capabilities capabilities) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    // Moving a stage past an update would change what it reads.
    if (kernel == nullptr || updates_an_argument(program, step)) continue;
    std::vector<Reader> stages;
    for (const Stage& stage : kernel->stages) append(program.exprs, stages, stage, capabilities);
    kernel->stages = map_each(stages, &Reader::first);
  }
}

}  // namespace serried
