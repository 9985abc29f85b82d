#include "compiler/loop_passes/hoist_gathers.h"

#include <map>

#include "core/algorithm.h"

namespace serried {
namespace {

class Hoister {
 public:
  Hoister(Program& program, Kernel& kernel, const CostModel& costs)
      : program_(program),
        kernel_(kernel),
        costs_(costs),
        written_(footprint_of(program, kernel).writes) {}

  void run() {
    for (Stage& stage : std::exchange(kernel_.stages, {})) {
      // A stage with an empty dense level never runs, so its indices need not be in range. A
      // hoisted gather might lack that level, and would then use them.
      const auto is_empty = [](const Level& level) {
        return level.kind == LevelKind::Dense && level.extent == 0;
      };
      if ((stage.tells_rows_apart() || has_wide_elements(stage)) && !stage.is_nested() &&
          !stage.selects() && std::ranges::none_of(stage.levels, is_empty))
        hoist_from(stage);
      kernel_.stages.push_back(std::move(stage));
    }
  }

 private:
  /// A buffer that holds a hoisted expression, with one value for each element and each iteration
  /// of the dense levels that the expression uses.
  struct Table {
    Expr source;
    std::vector<Level> levels;
    BufferId buffer;
  };

  bool has_wide_elements(const Stage& stage) const {
    Shape extents;
    for (const Level& level : stage.levels) {
      if (level.kind == LevelKind::Dense) extents.push_back(level.extent);
    }
    return stage.find(LevelKind::Ragged) != nullptr && !stage.product &&
           is_wide(estimate(extents, program_.hints));
  }

  // Whether `expr` contains a gather that is likely to miss the cache: a load whose index is itself
  // loaded for each position. Buffers that this kernel writes do not count, as they are still in
  // cache.
  bool may_miss(Expr expr) const {
    return std::ranges::any_of(post_order(std::array{expr}), [&](Expr load) {
      return load->kind == ExprKind::Load && !written_.contains(load->id) &&
             std::ranges::any_of(load->indices(), [](Expr at) {
               return at->loads && (at->variables & bit_of(kPosition)) != 0;
             });
    });
  }

  /// Finds or creates the table for `expr`, if hoisting it is possible and pays. An expression that
  /// uses the row is not hoisted, because its stage could not run as a flat loop.
  std::optional<Table> table_for(Expr expr, const Stage& stage) {
    if (expr->aggregates || (expr->variables & bit_of(kRow)) != 0 || !may_miss(expr)) return {};
    Table table{expr, {*stage.find(LevelKind::Outer), *stage.find(LevelKind::Ragged)}, 0};
    Shape shape{kernel_.partition->elements};
    for (const Level& level : stage.levels) {
      if (level.kind != LevelKind::Dense || (expr->variables & bit_of(level.variable)) == 0)
        continue;
      shape.push_back(level.extent);
      table.levels.push_back(level);
    }
    if (!costs_.pays_to_hoist(estimate(from_nth(shape, 1), program_.hints))) return {};
    for (Level& level : table.levels) {
      level.role = Role::Parallel;
      level.descending = false;
    }
    for (const Table& known : tables_) {
      if (known.source == expr && known.levels == table.levels) return known;
    }
    table.buffer = program_.add_buffer({Storage::Temporary, expr->dtype, shape, stage.origins[0]});
    fill(table, stage);
    return tables_.emplace_back(table);
  }

  Index index_of(const Table& table) const {
    return map_each(from_nth(table.levels, 1),
                    [&](const Level& level) { return program_.exprs.variable(level.variable); });
  }

  Expr load_of(const Table& table) const {
    return program_.exprs.load(table.buffer, table.source->dtype, index_of(table),
                               program_.exprs.always());
  }

  // Adds the store that fills `table`. An index that is itself gathered, such as the b[c[pos]] of
  // a[b[c[pos]]], gets its own table first. Other gathers can then share that index, and be
  // prefetched by it.
  void fill(const Table& table, const Stage& reader) {
    ExprRewriter with_tables(program_.exprs, [&](Expr old, std::vector<Expr> operands) -> Expr {
      if (old->kind != ExprKind::Load) return nullptr;
      for (size_t axis = 0; axis + 1 < operands.size(); ++axis) {
        if (const auto inner = table_for(old->operands[axis], reader))
          operands[axis] = load_of(*inner);
      }
      return program_.exprs.rebuild(old, std::move(operands));
    });
    Stage filler{.levels = table.levels,
                 .stores = {{table.buffer, index_of(table), with_tables(table.source)}},
                 .after = reader.after,
                 .origins = {reader.origins[0]}};
    const std::set<BufferId> reads = filler.reads();
    const auto is_read = [&](const Store& store) { return reads.contains(store.buffer); };
    // The tables of one reader often have a gather and some arithmetic in common, so they are
    // filled in one stage unless one table reads another.
    if (!fillers_.empty() && fillers_.back().levels == filler.levels &&
        std::ranges::none_of(fillers_.back().stores, is_read))
      return fillers_.back().stores.push_back(filler.stores[0]);
    fillers_.push_back(std::move(filler));
  }

  void hoist_from(Stage& stage) {
    ExprPool& exprs = program_.exprs;
    std::unordered_map<Expr, Expr> done;
    // Search top-down from the sinks, so that the largest expression around each gather is hoisted.
    const std::function<Expr(Expr)> hoisted = [&](Expr expr) {
      if (!expr->loads || (expr->variables & bit_of(kPosition)) == 0) return expr;
      if (const auto found = done.find(expr); found != done.end()) return found->second;
      const auto table = table_for(expr, stage);
      return done[expr] = table ? load_of(*table)
                                : exprs.rebuild(expr, map_each(expr->operands, std::cref(hoisted)));
    };
    Stage rewritten = stage;
    rewritten.rewrite(hoisted);
    stage = std::move(rewritten);
    std::ranges::move(std::exchange(fillers_, {}), std::back_inserter(kernel_.stages));
  }

  Program& program_;
  Kernel& kernel_;
  const CostModel& costs_;
  std::set<BufferId> written_;
  std::vector<Table> tables_;
  std::vector<Stage> fillers_;  // the stages that fill the tables added for the current stage
};

}  // namespace

void hoist_gathers(Program& program, const CostModel& costs) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel != nullptr && kernel->partition) Hoister(program, *kernel, costs).run();
  }
}

}  // namespace serried
