#include "backends/halide/schedule.h"

#include <bit>
#include <ranges>

#include "core/algorithm.h"
#include "cost/machine.h"

namespace serried::halide {
namespace {

using Halide::Func;
using Halide::RVar;
using Halide::Var;
using Order = std::vector<Halide::VarOrRVar>;

constexpr auto kGuarded = Halide::TailStrategy::GuardWithIf;
constexpr int64_t kChunkWork = Machine{}.block_values();
constexpr int64_t kShortestChunk = 64;
constexpr int64_t kMostTerms = 2048;  // of a total in one chunk, or a sum would drift
constexpr int64_t kUnknownExtent = 1024;
constexpr int kShortAxis = 64;

int64_t extent_of(const Level& level) { return level.end->as_integer().value_or(kUnknownExtent); }

template <class... Lists>
Order in_order(const Lists&... lists) {
  Order order;
  (order.insert(order.end(), lists.begin(), lists.end()), ...);
  return order;
}

class Scheduler {
 public:
  Scheduler(Nest& nest, const Stage& stage, const Halide::Target& target)
      : nest_(nest), stage_(stage), vector_(target.natural_vector_size<float>()) {
    for (const Level& level : std::views::reverse(stage.levels))
      (level.role == Role::Parallel ? parallel_ : reduced_).push_back(&level);
  }

  void run() {
    const bool runs_along_terms = nest_.totals && has_lanes_of_terms();
    const int lanes = runs_along_terms ? 1 : lanes_of_results();
    const Var tile("tile");
    if (lanes > 1)
      nest_.output.split(nest_.parallel[0], tile, lane_, lanes, kGuarded).vectorize(lane_);
    if (!nest_.totals) return;

    Func totals = *nest_.totals;
    std::vector<Var> outer = nest_.parallel;
    const auto whole = std::ranges::find_if(reduced_, &Level::is_long);
    if (whole != reduced_.end()) {
      totals = in_chunks(static_cast<int>(whole - reduced_.begin()), outer);
    } else if (outer.empty()) {
      totals.compute_root();
    } else {
      totals.compute_at(nest_.output, lanes > 1 ? tile : outer[0])
          .store_in(Halide::MemoryType::Stack);
    }

    if (runs_along_terms) {
      vectorise_terms(totals, outer);
    } else if (lanes > 1) {
      totals.vectorize(outer[0], lanes, kGuarded);
      totals.update()
          .split(outer[0], outer[0], lane_, lanes, kGuarded)
          .reorder(in_order(std::array{lane_}, nest_.reduced, outer))
          .vectorize(lane_);
    }
  }

 private:
  bool has_lanes_of_terms() const {
    const Level& innermost = stage_.levels.back();
    return innermost.role == Role::Reduced && stage_.find(LevelKind::Ragged) == nullptr &&
           extent_of(innermost) >= vector_;
  }

  int lanes_of_results() const {
    if (parallel_.empty()) return 1;
    // Each row has a loop of its own length.
    if (parallel_[0]->kind == LevelKind::Outer && stage_.find(LevelKind::Ragged) != nullptr)
      return 1;
    const int most = parallel_[0] == &stage_.levels.back() && nest_.totals ? 2 * vector_ : vector_;
    // A power of two: Halide aborts on a guarded load that leaves one lane over.
    return static_cast<int>(
        std::bit_ceil<uint64_t>(std::min<int64_t>(extent_of(*parallel_[0]), most)));
  }

  /// Gives the partial totals, whose outermost variable counts the chunks.
  Func in_chunks(int whole, std::vector<Var>& outer) {
    int64_t steps_of_task = kChunkWork;
    int64_t steps_of_chunk = kMostTerms;
    for (const Level& level : stage_.levels) {
      const int64_t extent = level.is_long ? 1 : std::max<int64_t>(extent_of(level), 1);
      steps_of_task /= extent;
      if (level.role == Role::Reduced) steps_of_chunk /= extent;
    }
    const int64_t length = std::max(std::min(steps_of_task, steps_of_chunk), kShortestChunk);
    const RVar chunks("chunks");
    const RVar within("within");
    const Var chunk("chunk");
    Func partials =
        nest_.totals->compute_root()
            .update()
            .split(nest_.reduced[whole], chunks, within, static_cast<int>(length), kGuarded)
            .rfactor(chunks, chunk);
    nest_.reduced[whole] = within;
    outer.push_back(chunk);
    const int chunks_of_task = static_cast<int>(std::max<int64_t>(steps_of_task / length, 1));
    partials.compute_root()
        .update()
        .reorder(in_order(nest_.reduced, outer))
        .parallel(chunk, chunks_of_task, kGuarded);
    return partials;
  }

  // Each lane has totals of its own, which are then added up one after another.
  void vectorise_terms(Func& totals, const std::vector<Var>& outer) {
    const int lanes = extent_of(*reduced_[0]) <= kShortAxis ? vector_ / 2 : vector_;
    const RVar rounds("rounds");
    const RVar terms("terms");
    Func by_lane = totals.update()
                       .split(nest_.reduced[0], rounds, terms, lanes, kGuarded)
                       .rfactor(terms, lane_);
    totals.update().unroll(terms);
    outer.empty() ? by_lane.compute_root() : by_lane.compute_at(totals, outer[0]);
    if (!outer.empty()) by_lane.reorder_storage(concatenated({lane_}, outer));
    by_lane.reorder(in_order(std::array{lane_}, outer)).vectorize(lane_);
    by_lane.update()
        .reorder(in_order(std::array{lane_}, std::array{rounds}, from_nth(nest_.reduced, 1), outer))
        .vectorize(lane_);
  }

  Nest& nest_;
  const Stage& stage_;
  int vector_;
  std::vector<const Level*> parallel_;
  std::vector<const Level*> reduced_;
  Var lane_{"lane"};
};

}  // namespace

void schedule(Nest& nest, const Stage& stage, const Halide::Target& target) {
  Scheduler(nest, stage, target).run();
}

}  // namespace serried::halide
