#include "backends/halide/schedule.h"

#include <bit>
#include <ranges>

#include "core/algorithm.h"
#include "cost/model.h"
#include "cost/tasks.h"
#include "cost/tiles.h"
#include "cost/typical.h"

namespace serried::halide {
namespace {

using Halide::Func;
using Halide::RVar;
using Halide::Var;
using Order = std::vector<Halide::VarOrRVar>;

constexpr auto kGuarded = Halide::TailStrategy::GuardWithIf;
// A chunk adds about this many terms at most into one total, which limits its rounding error.
constexpr int64_t kMostTerms = 2 * kLongSum;

int64_t extent_of(const Level& level) {
  return level.end->as_integer().value_or(typical::kVariableExtent);
}

template <class... Lists>
Order in_order(const Lists&... lists) {
  Order order;
  (order.insert(order.end(), lists.begin(), lists.end()), ...);
  return order;
}

/// The parallel levels, or else all the others, innermost first.
std::vector<const Level*> levels_that(const Stage& stage, bool are_parallel) {
  std::vector<const Level*> levels;
  for (const Level& level : std::views::reverse(stage.levels)) {
    if ((level.role == Role::Parallel) == are_parallel) levels.push_back(&level);
  }
  return levels;
}

int lanes_of_terms(const Stage& stage, int vector) {
  const Level& innermost = stage.levels.back();
  if (innermost.role != Role::Reduced || stage.find(LevelKind::Ragged) != nullptr) return 1;
  return lanes_along_terms(extent_of(innermost), vector);
}

int lanes_of_results(const Stage& stage, bool has_totals, int vector) {
  const std::vector<const Level*> parallel = levels_that(stage, /*are_parallel=*/true);
  if (parallel.empty()) return 1;
  // Rows cannot be lanes, because each has a loop of its own length.
  if (parallel[0]->kind == LevelKind::Outer && stage.find(LevelKind::Ragged) != nullptr) return 1;
  const int most = lanes_along_results(parallel[0] == &stage.levels.back() && has_totals, vector);
  // The count is a power of two, because Halide aborts on a guarded load that leaves one lane over.
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(extent_of(*parallel[0]), most)));
}

std::optional<Schedule::Chunks> chunks_of(const Stage& stage) {
  const std::vector<const Level*> reduced = levels_that(stage, /*are_parallel=*/false);
  const auto cut = std::ranges::find_if(reduced, &Level::is_split_by_backend);
  if (cut == reduced.end()) return std::nullopt;
  int64_t steps_of_task = block_size::kWork;
  int64_t steps_of_chunk = kMostTerms;
  for (const Level& level : stage.levels) {
    const int64_t extent = level.is_split_by_backend ? 1 : std::max<int64_t>(extent_of(level), 1);
    steps_of_task /= extent;
    if (level.role == Role::Reduced) steps_of_chunk /= extent;
  }
  const int64_t length =
      std::max(std::min(steps_of_task, steps_of_chunk), block_size::kShortestPiece);
  return Schedule::Chunks{static_cast<int>(cut - reduced.begin()), static_cast<int>(length),
                          static_cast<int>(std::max<int64_t>(steps_of_task / length, 1))};
}

/// Splits the reduction with `rfactor`, so that chunks run in parallel. Returns the Func of partial
/// totals, and appends the variable that numbers the chunks to `outer`.
Func split_into_chunks(Nest& nest, Func& totals, const Schedule::Chunks& how,
                       std::vector<Var>& outer) {
  const RVar chunks("chunks");
  const RVar within("within");
  const Var chunk("chunk");
  Func partials = totals.compute_root()
                      .update()
                      .split(nest.reduced[how.level], chunks, within, how.length, kGuarded)
                      .rfactor(chunks, chunk);
  nest.reduced[how.level] = within;
  outer.push_back(chunk);
  partials.compute_root()
      .update()
      .reorder(in_order(nest.reduced, outer))
      .parallel(chunk, how.chunks_per_task, kGuarded);
  return partials;
}

// Vectorises along the reduced axis. Each lane accumulates its own totals, and the lanes are
// combined in order at the end.
void vectorise_terms(const Nest& nest, Func& totals, int lanes, const std::vector<Var>& outer) {
  const Var lane("lane");
  const RVar rounds("rounds");
  const RVar terms("terms");
  Func by_lane =
      totals.update().split(nest.reduced[0], rounds, terms, lanes, kGuarded).rfactor(terms, lane);
  totals.update().unroll(terms);
  outer.empty() ? by_lane.compute_root() : by_lane.compute_at(totals, outer[0]);
  if (!outer.empty()) by_lane.reorder_storage(concatenated({lane}, outer));
  by_lane.reorder(in_order(std::array{lane}, outer)).vectorize(lane);
  by_lane.update()
      .reorder(in_order(std::array{lane}, std::array{rounds}, from_nth(nest.reduced, 1), outer))
      .vectorize(lane);
}

}  // namespace

Schedule choose_schedule(const Stage& stage, bool has_totals, int vector) {
  Schedule schedule;
  if (has_totals) {
    schedule.lanes_of_terms = lanes_of_terms(stage, vector);
    schedule.chunks = chunks_of(stage);
  }
  if (schedule.lanes_of_terms == 1)
    schedule.lanes_of_results = lanes_of_results(stage, has_totals, vector);
  return schedule;
}

std::string to_string(const Schedule& schedule) {
  std::string text = "one value at a time";
  if (schedule.lanes_of_results > 1)
    text = fmt::format("tile {} results", schedule.lanes_of_results);
  if (schedule.lanes_of_terms > 1) text = fmt::format("tile {} terms", schedule.lanes_of_terms);
  if (schedule.chunks) text += fmt::format("; chunks of {}", schedule.chunks->length);
  return text;
}

void apply_schedule(const Schedule& schedule, Nest& nest) {
  const int lanes = schedule.lanes_of_results;
  const Var tile("tile");
  const Var lane("lane");
  if (lanes > 1) nest.output.split(nest.parallel[0], tile, lane, lanes, kGuarded).vectorize(lane);
  if (!nest.totals) return;

  Func totals = *nest.totals;
  std::vector<Var> outer = nest.parallel;
  if (schedule.chunks) {
    totals = split_into_chunks(nest, totals, *schedule.chunks, outer);
  } else if (outer.empty()) {
    totals.compute_root();
  } else {
    totals.compute_at(nest.output, lanes > 1 ? tile : outer[0]).store_in(Halide::MemoryType::Stack);
  }

  if (schedule.lanes_of_terms > 1) {
    vectorise_terms(nest, totals, schedule.lanes_of_terms, outer);
  } else if (lanes > 1) {
    totals.vectorize(outer[0], lanes, kGuarded);
    totals.update()
        .split(outer[0], outer[0], lane, lanes, kGuarded)
        .reorder(in_order(std::array{lane}, nest.reduced, outer))
        .vectorize(lane);
  }
}

}  // namespace serried::halide
