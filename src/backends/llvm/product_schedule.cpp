#include "backends/llvm/product_schedule.h"

#include <fmt/format.h>

#include "backends/levels.h"
#include "backends/llvm/address.h"
#include "core/algorithm.h"
#include "cost/model.h"
#include "cost/tiles.h"
#include "cost/typical.h"
#include "loops/printer.h"

namespace serried::cpu {
namespace {

bool uses(Expr expr, const Level& level) { return (expr->variables & bit_of(level.variable)) != 0; }

class Scheduler {
 public:
  Scheduler(Routine& routine, const Machine& machine)
      : exprs_(routine.exprs), stage_(routine.stage), machine_(machine) {}

  std::optional<ProductSchedule> best() {
    const std::vector<Expr> all = post_order(stage_.sinks());
    const auto sum = std::ranges::find_if(all, is_sum_of_products);
    if (sum == all.end()) return std::nullopt;
    const std::vector<Expr>& factors = (*sum)->operands[0]->operands;
    if (auto sparse = skipping_zeros(*sum)) return sparse;
    // A vector is a matrix of one row, on a level that nothing uses.
    const Level one_row{LevelKind::Dense, Role::Parallel, kMostVariables - 1, exprs_.integer(0),
                        exprs_.integer(1)};
    for (const int side : {0, 1}) {
      for (const Level& rows : concatenated(stage_.levels, {one_row})) {
        for (const Level& columns : stage_.levels) {
          if ((rows == one_row || is_free(rows, factors[side], factors[1 - side])) &&
              is_free(columns, factors[1 - side], factors[side]))
            consider({*sum, factors[side], factors[1 - side], rows, columns});
        }
      }
    }
    if (!best_) return std::nullopt;
    plan_chunks(*best_);
    plan_awaited(*best_);
    plan_streams(*best_);
    return best_;
  }

 private:
  // The rows of a partition differ in length, so several cannot share a tile.
  bool is_free(const Level& level, Expr own, Expr other) const {
    return level.role == Role::Parallel && uses(own, level) && !uses(other, level) &&
           (level.kind != LevelKind::Outer || stage_.find(LevelKind::Ragged) == nullptr);
  }

  double expected_extent(const Level& level) const {
    if (const auto extent = known_extent(level)) return std::max<double>(*extent, 1);
    return stage_.is_short(level) ? typical::kFewRows : typical::kProductExtent;
  }

  /// The distance between the elements of successive iterations, if it is a constant.
  std::optional<int64_t> step_of(Expr offset, const Level& level) const {
    const Address address = analyse_address(exprs_, offset, bit_of(level.variable));
    if (address.irregular->variables != 0) return std::nullopt;
    return address.step(level.variable);
  }

  bool is_contiguous(Expr factor, const Level& level) const {
    return uses(factor, level) && std::ranges::all_of(post_order({&factor, 1}), [&](Expr load) {
             return load->kind != ExprKind::Load || !uses(load, level) ||
                    step_of(load->operands[0], level) == 1;
           });
  }

  PanelSource source_of(const ProductSchedule& plan) const {
    const Expr factor = plan.column_factor;
    if (!is_contiguous(factor, plan.columns)) {
      return is_contiguous(factor, plan.terms.back()) ? PanelSource::Transposed
                                                      : PanelSource::Scattered;
    }
    if (factor->kind != ExprKind::Load || factor->is_guarded()) return PanelSource::Spread;
    const int64_t gap = std::abs(step_of(factor->operands[0], plan.terms.back()).value_or(0)) *
                        bytes_of(factor->dtype);
    if (gap >= kPage && !factor->operands[0]->loads) return PanelSource::Paged;
    const bool is_aligned = gap % machine_.vector_bytes == 0 || gap < machine_.vector_bytes;
    const bool is_close = gap > 0 && gap <= kMostPrefetchedBytes &&
                          !crowds_cache(gap, expected_extent(plan.terms.back()), machine_);
    return is_close && is_aligned ? PanelSource::Compact : PanelSource::Spread;
  }

  bool stores_vectors(const Level& level) const {
    return std::ranges::all_of(
        stage_.stores, [&](const Store& store) { return step_of(store.index[0], level) == 1; });
  }

  std::optional<ProductSchedule> skipping_zeros(Expr sum) const {
    if (stage_.product->nonzeros.empty()) return std::nullopt;
    const Expr factor = sum->operands[0]->operands[0];
    const Expr table = sum->operands[0]->operands[1];
    std::vector<Level> rows;
    std::vector<Level> columns;
    for (const Level& level : stage_.levels) {
      if (uses(table, level) && !known_extent(level)) return std::nullopt;
      if (is_free(level, factor, table)) rows.push_back(level);
      if (is_free(level, table, factor)) columns.push_back(level);
    }
    if (rows.empty() || columns.empty()) return std::nullopt;
    const auto merit = [&](const Level& level) {
      return std::pair(is_contiguous(factor, level) || stores_vectors(level),
                       expected_extent(level));
    };
    ProductSchedule plan{sum, factor, table, std::ranges::max(rows, {}, merit), columns.back()};
    describe(plan);
    if (plan.terms.empty() || plan.form.terms * kCacheLine > kSparsePanelBytes) return std::nullopt;
    const bool transposes =
        !is_contiguous(factor, plan.rows) && is_contiguous(factor, plan.terms.back());
    plan.form.source = transposes ? PanelSource::Transposed : PanelSource::Spread;
    plan.tile = sparse_tile(plan.form, machine_);
    plan.skips_zeros = true;
    return plan;
  }

  /// Fills in what follows from the choice of rows and columns.
  void describe(ProductSchedule& plan) const {
    double terms = 1;
    for (const Level& level : stage_.levels) {
      if (level.role == Role::Reduced) {
        plan.terms.push_back(level);
        terms *= expected_extent(level);
      } else if (level != plan.rows && level != plan.columns) {
        plan.batch.push_back(level);
      }
    }
    plan.form = {bytes_of(plan.sum->dtype),
                 expected_extent(plan.rows),
                 expected_extent(plan.columns),
                 terms,
                 false,
                 source_of(plan),
                 stores_vectors(plan.columns)};
  }

  void consider(ProductSchedule plan) {
    describe(plan);
    keep_if_better(plan);
    const Level& last = plan.terms.back();
    if (adds_in_order(plan.sum) || plan.terms.size() > 1 || !is_contiguous(plan.row_factor, last) ||
        !is_contiguous(plan.column_factor, last))
      return;
    plan.form.has_terms_in_lanes = true;
    plan.form.source = PanelSource::Spread;
    keep_if_better(plan);
  }

  void keep_if_better(ProductSchedule plan) {
    plan.tile = best_tile(plan.form, machine_);
    if (!best_ || plan.tile.cycles < best_->tile.cycles) best_ = std::move(plan);
  }

  static ProductSchedule::Stretch stretch_of(const ProductSchedule& plan, int64_t steps) {
    const int64_t most = steps * (plan.form.has_terms_in_lanes ? plan.tile.lanes : 1);
    ProductSchedule::Stretch stretch{.level = count_of(plan.terms)};
    do {
      const auto extent = known_extent(plan.terms[--stretch.level]);
      stretch.is_all = extent && *extent > 0 && *extent <= most / stretch.terms;
      stretch.length = stretch.is_all ? *extent : most / stretch.terms;
      stretch.terms *= stretch.length;
    } while (stretch.is_all && stretch.level > 0);
    return stretch;
  }

  /// Whether the row factor is transposed, so that a tile reads a few values from each of many
  /// lines.
  bool has_rows_to_pack(const ProductSchedule& plan) const {
    const Expr factor = plan.row_factor;
    if (plan.terms.size() > 1 || plan.tile.rows == 1 || factor->kind != ExprKind::Load ||
        !is_contiguous(factor, plan.rows))
      return false;
    const auto step = step_of(factor->operands[0], plan.terms[0]);
    return !step || pays_to_pack_rows(std::abs(*step) * plan.form.element_bytes, plan.chunk.terms);
  }

  void plan_chunks(ProductSchedule& plan) const {
    plan.chunk = stretch_of(plan, kTermsInChunk);
    plan.run = stretch_of(plan, kTermsInRegisters);
    if (!plan.form.has_terms_in_lanes)
      plan.unrolled = terms_in_each_trip(expected_extent(plan.terms.back()));
    const int64_t panel_bytes = plan.chunk.terms * plan.panel_width() * plan.form.element_bytes;
    if (!plan.form.has_terms_in_lanes) {
      const auto panels = static_cast<int64_t>(std::ceil(plan.form.columns / plan.panel_width()));
      const int64_t room = plan.chunk.is_all ? kPackedBytes : kPackedBytesOfChunk;
      const int64_t at_once = std::clamp<int64_t>(room / panel_bytes, 1, panels);
      if (has_rows_to_pack(plan) && at_once >= kLeastPanelsToPackRows)
        plan.packed_row_tiles = std::max<int64_t>(
            1, kPackedRowBytes / (int64_t{plan.tile.rows} * plan.form.element_bytes));
      if (plan.chunk.is_all || plan.packed_row_tiles > 0) plan.panels_at_once = at_once;
      plan.panels_in_progress = plan.panels_at_once;
      // The prefetches of a stream keep pace only with a single pass over the terms.
      if (!plan.chunk.is_all && !stage_.upcoming.empty() && known_extent(plan.rows) &&
          has_room_for_all_totals(plan.form))
        plan.panels_in_progress = panels;
    }
    const auto width = static_cast<uint64_t>(plan.panel_width());
    const int epilogue = cost_of(stage_.sinks()) - cost_of({&plan.sum, 1});
    plan.stores_from_registers =
        plan.chunk.is_all && !plan.form.has_terms_in_lanes && plan.form.stores_vectors &&
        std::has_single_bit(width) && known_extent(plan.columns).value_or(1) % width == 0 &&
        is_light(2 * epilogue) && std::ranges::none_of(stage_.stores, &Store::streams);
    const Expr factor = plan.row_factor;
    if (factor->kind == ExprKind::Load && stage_.cold.contains(factor->id) && plan.chunk.is_all &&
        plan.terms.size() == 1 && is_contiguous(factor, plan.terms[0]))
      plan.prefetched_bytes = plan.chunk.terms * plan.form.element_bytes;
  }

  void plan_awaited(ProductSchedule& plan) const {
    if (!plan.chunk.is_all || plan.form.has_terms_in_lanes || plan.terms.size() > 1) return;
    for (const Stage::Access& access : stage_.accesses()) {
      const auto is_streamed = [&](const Store& store) {
        return store.buffer == access.buffer && store.streams();
      };
      if (stage_.cold.contains(access.buffer) && !access.is_guarded &&
          uses(access.offset, plan.rows) && step_of(access.offset, plan.columns) == 1 &&
          std::ranges::none_of(stage_.stores, is_streamed))
        plan.awaited.push_back(access);
    }
  }

  void plan_streams(ProductSchedule& plan) const {
    const Level shared = std::ranges::min(stage_.levels, {}, &Level::variable);
    double trips = 1.0 / plan.step_along(shared) / plan.unrolled;  // for each of the block's rows
    for (const Level& level : stage_.levels)
      trips *= level == shared ? 1 : std::ceil(expected_extent(level) / plan.step_along(level));
    for (const Expr row : stage_.upcoming) {
      const int64_t bytes = step_of(row->operands[0], shared).value_or(0) * bytes_of(row->dtype);
      plan.streamed_bytes.push_back(
          bytes_streamed_in_each_trip(static_cast<double>(bytes) / trips));
    }
  }

  ExprPool& exprs_;
  const Stage& stage_;
  const Machine& machine_;
  std::optional<ProductSchedule> best_;
};

}  // namespace

int ProductSchedule::step_along(const Level& level) const {
  if (level == rows) return tile.rows;
  if (level == columns) return panel_width();
  return form.has_terms_in_lanes && level.role == Role::Reduced ? tile.lanes : 1;
}

std::optional<ProductSchedule> schedule_product(Routine& routine, const Machine& machine) {
  if (!routine.stage.product) return std::nullopt;
  flatten_rows(routine);
  drop_unit_levels(routine);
  return Scheduler(routine, machine).best();
}

std::string to_string(const ProductSchedule& schedule) {
  std::string text = "product; tile ";
  if (schedule.skips_zeros) {
    return text + fmt::format("{} {}; skips zeros", schedule.tile.rows,
                              variable_name(schedule.rows.variable));
  }
  if (schedule.tile.rows > 1)
    text += fmt::format("{} {} by ", schedule.tile.rows, variable_name(schedule.rows.variable));
  text += fmt::format("{} {}", schedule.panel_width(), variable_name(schedule.columns.variable));
  if (schedule.form.has_terms_in_lanes) {
    text += fmt::format(" by {} {}", schedule.tile.lanes,
                        variable_name(schedule.terms.back().variable));
  }
  if (schedule.tile.packs)
    text += schedule.form.source == PanelSource::Transposed ? "; packs transposed" : "; packs";
  if (schedule.packed_row_tiles > 0) text += "; packs rows";
  if (schedule.prefetched_bytes > 0 || !schedule.awaited.empty()) text += "; prefetches rows";
  return text;
}

}  // namespace serried::cpu
