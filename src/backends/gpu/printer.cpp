#include "backends/gpu/printer.h"

#include <bit>
#include <map>
#include <ranges>

#include "backends/gpu/totals.h"
#include "core/algorithm.h"

namespace serried::gpu {
namespace {

/// The numbers that every stage's kernel takes before its symbols, by their names there.
std::vector<std::pair<const char*, int64_t>> named_numbers(const Plan& plan, const Launch& launch,
                                                           Rows rows) {
  return {{"phase", static_cast<int>(launch.phase)},
          {"jobs", launch.jobs},
          {"each", launch.each},
          {"team_bits", std::countr_zero<uint64_t>(launch.team)},
          {"tiers", launch.tiers},
          {"piece_bits", plan.piece_bits},
          {"slots", plan.slots},
          {"table_length", plan.table_length},
          {"first_row", rows.begin},
          {"end_row", rows.end},
          {"elements", rows.elements}};
}

std::string is_phase(Phase phase) { return fmt::format("phase == {}", static_cast<int>(phase)); }

/// Prints the kernel of a stage; Layout defines the terms. In a stage with no iterations, a
/// thread takes `each` results. In any other, a team of `size` threads, numbered by `lane`, does
/// one job, which is a result or a piece:
///
/// 1. Each thread finds its job, and the job's range of iterations, `first` to `last`.
/// 2. Each thread accumulates its share of the job's items in `own`.
/// 3. The team combines these through shared memory.
/// 4. In a reduction, the last lane stores the total. In a scan, each lane goes through its items
/// again, starting from the total of the lanes before it.
class Printer {
 public:
  Printer(const Stage& stage, Source& source)
      : stage_(stage),
        layout_(stage),
        out_(source),
        values_(source),
        totals_(stage, source, values_) {}

  void print() {
    declare_parameters();
    if (layout_.has_iterations) totals_.declare_shared();
    if (layout_.seeks_row) find_rows();
    if (!layout_.has_iterations) return write_own_results();
    find_job();
    narrow_to_piece();
    const Totals::Tuple own = totals_.start("own");
    layout_.is_ordered ? sum_a_run(own) : sum_interleaved(own);
    const Totals::Tuple total = exchange(own);
    layout_.is_ordered ? finish_scan(total, own) : finish_reduction(total, own);
  }

 private:
  void declare_parameters() {
    std::map<BufferId, std::pair<DType, bool>> buffers;
    int symbols = 0;
    for (const Expr expr : stage_.expressions()) {
      if (expr->kind == ExprKind::Load) buffers[expr->id] = {expr->dtype, false};
      if (expr->kind == ExprKind::Symbol) symbols = std::max(symbols, expr->id + 1);
    }
    for (const Store& store : stage_.stores) buffers[store.buffer] = {store.value->dtype, true};
    for (const auto& [id, use] : buffers)
      out_.buffer(fmt::format("b{}", id), use.first, use.second);
    if (layout_.has_iterations || layout_.seeks_row) out_.buffer("partials", DType::I64, true);
    if (!stage_.checks.empty()) out_.buffer("failed", DType::I64, true);
    for (const auto& [name, value] : named_numbers({}, {}, {})) out_.number(name);
    for (int id = 0; id < symbols; ++id) out_.number(fmt::format("s{}", id));
  }

  std::string extent_of(const Level& level) {
    if (level.kind == LevelKind::Dense) return values_.value(level.end);
    return level.kind == LevelKind::Outer ? "end_row" : "elements";
  }

  std::string iterations_of(const std::vector<Level>& levels) {
    std::string product = "(i64)1";
    for (const Level& level : levels) product += " * " + extent_of(level);
    return product;
  }

  /// Unflattens `index` into the variables of `levels`, the last of which varies fastest. If
  /// `outer` is given, that variable takes the remaining quotient.
  void bind(const std::vector<Level>& levels, std::string index,
            std::optional<VariableId> outer = {}) {
    for (const Level& level : std::views::reverse(levels)) {
      if (!outer && &level == &levels.front())
        return out_.line("const i64 v{} = {};", level.variable, index);
      // With an extent of 0 this code never runs, but it must compile, so it divides by 1 instead.
      const std::string extent = level.end->as_integer() == 0 ? "1" : extent_of(level);
      out_.line("const i64 v{} = {} % {};", level.variable, index, extent);
      index += " / " + extent;
    }
    if (outer) out_.line("const i64 v{} = {};", *outer, index);
  }

  /// Emits a binary search that sets `row` to the last row that starts at or before `position`.
  void search_row(const std::string& position) {
    values_.block("for (i64 end = end_row; end - row > 1;)", [&] {
      out_.line("const i64 v{} = row + (end - row) / 2;", kRow);
      out_.line("if ({0} <= {1}) row = v{2}; else end = v{2};",
                values_.value(layout_.ragged->begin), position, kRow);
    });
  }

  std::string found_row(const std::string& position) const {
    return fmt::format("partials[{} * slots + {}]", Totals::members_in(stage_), position);
  }

  void find_rows() {
    values_.block("if (" + is_phase(Phase::FindRows) + ")", [&] {
      out_.one_thread_for_each_job();
      out_.line("i64 row = first_row;");
      search_row("job");
      out_.line("{} = row;", found_row("job"));
      out_.line("return;");
    });
  }

  void bind_results(const std::string& index) {
    bind(layout_.parallel, index);
    if (!layout_.seeks_row) return;
    const std::string position = fmt::format("v{}", kPosition);
    out_.line("i64 row = first_row;");
    out_.line("if (table_length > 0) row = {};", found_row(position));
    values_.block("else", [&] { search_row(position); });
    out_.line("const i64 v{} = row;", kRow);
  }

  /// The loop has no branch, so the loads of several results can overlap.
  void write_own_results() {
    out_.line("const i64 first = (i64)GROUP * each * {} + THREAD;", out_.threads());
    out_.line("const int rounds = (int)least(each, (jobs - first + {0} - 1) / {0});",
              out_.threads());
    out_.line("UNROLL");
    values_.block("for (int step = 0; step < rounds; ++step)", [&] {
      out_.line("const i64 job = first + step * {};", out_.threads());
      bind_results("job");
      values_.write(stage_);
    });
  }

  // Assigns each thread a team and a lane; `apart` is the distance between a team's adjacent lanes.
  // Threads beyond the last job cannot return, because all must reach the barriers. They take the
  // last job's indices, but are not `active` and get no items.
  void find_job() {
    out_.line("const int size = 1 << team_bits, place_bits = {} - (int)team_bits;",
              std::countr_zero<unsigned>(out_.threads()));
    out_.line("const int teams = 1 << place_bits, self = (int)THREAD;");
    out_.line("const int {};",
              layout_.iterations_are_adjacent
                  ? "lane = self & (size - 1), place = self >> team_bits, apart = 1"
                  : "lane = self >> place_bits, place = self & (teams - 1), apart = teams");
    out_.line("bool active = (i64)GROUP * teams + place < jobs;");
    out_.line("const i64 job = least((i64)GROUP * teams + place, jobs - 1);");
    out_.line("const i64 width = {}, outer = job / width, inner = job % width;",
              iterations_of(layout_.parallel));
    bind_results("inner");
    out_.line("const i64 depth = {};", iterations_of(layout_.sequential));
    out_.line("const i64 length = (i64)1 << piece_bits, job_bits = piece_bits * (tiers + 1);");
    if (!layout_.walks_rows) return out_.line("i64 first = 0, last = depth;");
    out_.line("i64 row = first_row;");
    out_.line("if ({}) row += outer;", is_phase(Phase::Results));
    values_.block("else", [&] {
      out_.line("const i64 position = (outer << job_bits) / greatest(depth, 1);");
      search_row("position");
    });
    out_.line("const i64 v{} = row;", kRow);
    const std::string begin = values_.value(layout_.ragged->begin);
    out_.line("i64 first = {} * depth, last = {} * depth;", begin,
              values_.value(layout_.ragged->end));
  }

  // A job that is a piece takes only that part of its result's range, or nothing if the piece
  // crosses the end of the result.
  void narrow_to_piece() {
    out_.block(fmt::format("if (!({}))", is_phase(Phase::Results)), [&] {
      out_.line("active = active && (outer << job_bits) >= first && outer < (last >> job_bits);");
      out_.line("first = outer << job_bits, last = (outer + 1) << job_bits;");
    });
    out_.line("if (!active) last = first;");
  }

  /// Finds the whole `pieces` between `first` and `last`, if `condition` says that their totals are
  /// known. They follow a `head` of other items.
  void cut_into_pieces(std::string_view condition) {
    out_.line("const i64 first_piece = (first + length - 1) >> piece_bits;");
    out_.line("const i64 pieces = {} ? greatest((last >> piece_bits) - first_piece, 0) : 0;",
              condition);
    out_.line("const i64 head = (first_piece << piece_bits) - first;");
  }

  void bind_iteration(const std::string& iteration) {
    bind(layout_.sequential, iteration,
         layout_.walks_rows ? std::optional(kPosition) : std::nullopt);
  }

  /// Adds up the items from `first` to `last` that lie in no whole piece. It leaves in `first` and
  /// `last` the numbers of those pieces, which are the items of the next tier. The loop has no
  /// branch, so the loads of several items can overlap.
  void sum_around_pieces(std::string_view has_pieces, const std::function<void()>& add_item_at) {
    cut_into_pieces(has_pieces);
    out_.line("const i64 skipped = pieces << piece_bits;");
    out_.line("const i64 rounds = (last - first - skipped - lane + size - 1) >> team_bits;");
    out_.line("UNROLL");
    values_.block("for (i64 step = 0; step < rounds; ++step)", [&] {
      out_.line("const i64 item = lane + step * size;");
      out_.line("const i64 at = first + item + (item < head ? 0 : skipped);");
      add_item_at();
    });
    out_.line("first = first_piece, last = first_piece + pieces;");
  }

  /// A reduction may take its terms in any fixed order, so the lanes take items in turn: first the
  /// iterations, and then the pieces of each tier. That leaves `tier_start` at the place in
  /// `partials` of the next tier, which a launch of SumPieces writes.
  void sum_interleaved(const Totals::Tuple& own) {
    const Totals::Tuple lost = totals_.start("lost");
    values_.block("", [&] {
      sum_around_pieces("tiers > 0", [&] {
        bind_iteration("at");
        totals_.absorb_compensated(own, lost, totals_.terms());
      });
    });
    out_.line("i64 tier_start = 0;");
    values_.block("for (int tier = 1; tier <= tiers; ++tier)", [&] {
      sum_around_pieces("tier < tiers", [&] {
        totals_.absorb_compensated(own, lost, totals_.partial("(tier_start + at) * width + inner"));
      });
      out_.line("tier_start += ({}depth) >> (piece_bits * tier);",
                layout_.walks_rows ? "elements * " : "");
    });
  }

  /// A scan's items are the `head` of iterations, the total of each piece, and the other
  /// iterations.
  void take_item(const std::function<void(const Totals::Tuple&)>& piece,
                 const std::function<void()>& iteration) {
    values_.block("if (item >= head && item < head + pieces)", [&] {
      out_.line("const i64 slot = (first_piece + item - head) * width + inner;");
      piece(totals_.partial("slot"));
    });
    values_.block("else", [&] {
      out_.line("const i64 iteration = first + item + (item < head ? 0 : skipped);");
      bind_iteration("iteration");
      iteration();
    });
  }

  /// A scan must keep its order, so each thread takes a run of consecutive items.
  void for_own_run(const std::function<void()>& body) {
    values_.block(
        "for (i64 step = lane * share; step < least(lane * share + share, items); ++step)", [&] {
          out_.line("const i64 item = {};", layout_.is_descending ? "items - 1 - step" : "step");
          body();
        });
  }

  void sum_a_run(const Totals::Tuple& own) {
    cut_into_pieces("tiers > 0");
    out_.line("const i64 skipped = pieces * (length - 1), items = last - first - skipped;");
    out_.line("const i64 share = (items + size - 1) >> team_bits;");
    const auto add = [&](const Totals::Tuple& item) { totals_.absorb(own, item); };
    // No lane follows the last, so its sum is needed only for the total of a piece.
    values_.block(fmt::format("if (lane < size - 1 || {})", is_phase(Phase::SumPieces)),
                  [&] { for_own_run([&] { take_item(add, [&] { add(totals_.terms()); }); }); });
  }

  /// Returns the total of all earlier lanes of the team: an exclusive scan in two levels. A lane
  /// first sums the earlier lanes in its set of 16. The last lane of each set publishes the set's
  /// total, and a lane then adds the totals of the earlier sets. A reduction needs the result only
  /// in its last lane.
  Totals::Tuple exchange(const Totals::Tuple& own) {
    Totals::Tuple total = totals_.start("total");
    // Threads that work alone need not wait for the longest job of their group.
    out_.block("if (size > 1)", [&] {
      const Totals::Tuple near = totals_.start("near");
      const Totals::Tuple other = totals_.shared("self + (k - lane) * apart");
      const Totals::Tuple mine = totals_.shared("self");
      totals_.assign(mine, own);
      out_.line("BARRIER();");
      out_.line("const bool publishes = lane % 16 == 15, listens = {};",
                layout_.is_ordered ? "true" : "lane == size - 1");
      out_.block("if (publishes || listens) for (int k = lane & ~15; k < lane; ++k)",
                 [&] { totals_.absorb(near, other); });
      out_.block("if (publishes)", [&] {
        totals_.assign(mine, near);
        totals_.absorb(mine, own);
      });
      out_.line("BARRIER();");
      out_.block("if (listens) for (int k = 15; k < (lane & ~15); k += 16)",
                 [&] { totals_.absorb(total, other); });
      totals_.absorb(total, near);
    });
    return total;
  }

  void finish_reduction(const Totals::Tuple& total, const Totals::Tuple& own) {
    out_.line("if (!active || lane < size - 1) return;");
    totals_.absorb(total, own);
    out_.block("if (" + is_phase(Phase::SumPieces) + ")", [&] {
      totals_.assign(totals_.partial("tier_start * width + job"), total);
      out_.line("return;");
    });
    totals_.define(total, total);
    values_.write(stage_);
  }

  void finish_scan(const Totals::Tuple& before, const Totals::Tuple& own) {
    out_.line("if (!active) return;");
    out_.block("if (" + is_phase(Phase::SumPieces) + ")", [&] {
      totals_.absorb(before, own);
      out_.block("if (lane == size - 1)", [&] { totals_.assign(totals_.partial("job"), before); });
      out_.line("return;");
    });
    const Totals::Tuple running = totals_.start("running");
    out_.block("if (" + is_phase(Phase::ScanPieces) + ")",
               [&] { totals_.assign(running, totals_.partial("job")); });
    totals_.absorb(running, before);
    for_own_run([&] {
      totals_.assign(before, running);
      take_item(
          // Replace the piece's sum by the total before the piece, from which ScanPieces starts.
          [&](const Totals::Tuple& piece) {
            totals_.absorb(running, piece);
            totals_.assign(piece, before);
          },
          [&] {
            totals_.absorb(running, totals_.terms());
            totals_.define(before, running);
            values_.write(stage_);
          });
    });
  }

  const Stage& stage_;
  Layout layout_;
  Source& out_;
  Expressions values_;
  Totals totals_;
};

}  // namespace

Source print_stage(const Stage& stage, int threads) {
  Source source(threads);
  for (const Expr expr : stage.expressions()) source.computes_in(expr->dtype);
  Printer(stage, source).print();
  return source;
}

std::vector<int64_t> numbers_for(const Plan& plan, const Launch& launch, Rows rows,
                                 const std::vector<int64_t>& symbols) {
  return concatenated(
      map_each(named_numbers(plan, launch, rows), &std::pair<const char*, int64_t>::second),
      symbols);
}

}  // namespace serried::gpu
