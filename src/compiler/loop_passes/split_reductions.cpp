#include "compiler/loop_passes/split_reductions.h"

#include "core/algorithm.h"

namespace serried {
namespace {

struct Halves {
  Stage partial;
  Stage merge;
};

// The level along which a merge reduces. A merge has no ragged level, so it can borrow kPosition as
// its variable.
Level over_pieces(ExprPool& exprs, const Size& pieces) {
  return {LevelKind::Dense,   Role::Reduced, kPosition, exprs.integer(0),
          exprs.size(pieces), false,         pieces};
}

/// Splits a reducing stage in two. The partial stage runs once for each of `pieces`, and stores the
/// total of each Reduce at index `piece` of a new buffer. The merge stage combines those totals,
/// and does the original stores and checks. All parallel levels of `stage` must be dense.
Halves split(Program& program, const Stage& stage, Expr piece, const Size& pieces) {
  ExprPool& exprs = program.exprs;
  Halves halves{{.levels = stage.levels, .after = stage.after, .origins = stage.origins}, stage};
  halves.partial.product = std::exchange(halves.merge.product, std::nullopt);
  halves.merge.levels = {over_pieces(exprs, pieces)};
  halves.merge.origins = {stage.origins[0]};
  Shape shape{pieces};
  Index kept;
  for (const Level& level : stage.levels) {
    if (level.role != Role::Parallel) continue;
    halves.merge.levels.push_back(level);
    shape.push_back(level.extent);
    kept.push_back(exprs.variable(level.variable));
  }
  ExprRewriter merged(exprs, [&](Expr old, const std::vector<Expr>& /*operands*/) -> Expr {
    if (old->kind != ExprKind::Reduce) return nullptr;
    const BufferId partials =
        program.add_buffer({Storage::Temporary, old->dtype, shape, stage.origins[0]});
    halves.partial.stores.push_back({partials, concatenated({piece}, kept), old});
    const Expr part = exprs.load(partials, old->dtype,
                                 concatenated({exprs.variable(kPosition)}, kept), exprs.always());
    return exprs.cast(exprs.reduce(old->op, exprs.cast(part, serial_dtype(old->dtype))),
                      old->dtype);
  });
  halves.merge.rewrite(std::ref(merged));
  return halves;
}

// Wraps a merge stage in a kernel. If one of its parallel levels is long enough, that level becomes
// the outer axis, so that threads share the merge. Otherwise the kernel is a single block.
Kernel kernel_of_merge(Program& program, Stage merge, const CostModel& costs) {
  ExprPool& exprs = program.exprs;
  const auto shared = std::ranges::find_if(merge.levels, [&](const Level& level) {
    return level.role == Role::Parallel &&
           costs.pays_to_share_merge(estimate(level.extent, program.hints));
  });
  if (shared == merge.levels.end()) return {.stages = {merge}};
  const Level dense =
      std::exchange(*shared, {LevelKind::Outer, Role::Parallel, kRow,
                              exprs.block(BlockField::Begin), exprs.block(BlockField::End)});
  merge.rewrite([&](Expr expr) {
    return substitute(exprs, expr, exprs.variable(dense.variable), exprs.variable(kRow));
  });
  return {.rows = dense.extent, .stages = {merge}};
}

/// Privatises a histogram: each block of `kernel` clears its own copy of the result, and scatters
/// into that. Returns the stage that merges the copies.
Stage split_updates(Program& program, Kernel& kernel, const Size& blocks, const CostModel& costs) {
  ExprPool& exprs = program.exprs;
  Stage updates = kernel.stages[0];
  Store& store = updates.stores[0];
  const Buffer result = program.buffers[store.buffer];
  const BufferId copies = program.add_buffer(
      {Storage::Temporary, result.dtype, concatenated({blocks}, result.shape), updates.origins[0]});

  Stage clear{.origins = {updates.origins[0]}};
  Index bin;
  for (const Size& extent : result.shape) {
    const VariableId variable = kFirstDense + count_of(bin);
    clear.levels.push_back({LevelKind::Dense, Role::Parallel, variable, exprs.integer(0),
                            exprs.size(extent), false, extent});
    bin.push_back(exprs.variable(variable));
  }
  Stage merge = clear;
  merge.levels.insert(merge.levels.begin(), over_pieces(exprs, blocks));
  const Expr part = exprs.load(copies, result.dtype, concatenated({exprs.variable(kPosition)}, bin),
                               exprs.always());
  merge.stores = {{store.buffer, bin, exprs.reduce(*store.combine, part)}};

  const Index own{exprs.block(BlockField::Number)};
  clear.stores = {
      {copies, concatenated(own, bin), exprs.constant(identity_of(*store.combine, result.dtype))}};
  store = {copies, concatenated(own, store.index), store.value, store.combine};
  kernel.stages = {clear, updates};
  // Clearing and merging a copy takes time for every bin, so with many bins each block must be
  // large enough for its updates to outweigh that.
  if (!costs.are_few_bins(result.shape)) {
    Size width = 1;
    for (const Level& level : updates.levels) {
      if (level.kind == LevelKind::Dense) width = width * level.extent;
    }
    kernel.least_block_size = floor_div(costs.least_updates(result.shape), max(width, 1));
  }
  return merge;
}

/// Restricts `stage` to one piece of a long row. Such a row is alone in its block, so the row index
/// is the block's begin, and the ragged level becomes a dense loop over the piece's positions.
Stage on_a_piece(ExprPool& exprs, Stage stage, const LongRowPlan& plan) {
  std::erase_if(stage.levels, [](const Level& level) { return level.kind == LevelKind::Outer; });
  Level& ragged = *std::ranges::find(stage.levels, LevelKind::Ragged, &Level::kind);
  ragged = {LevelKind::Dense, ragged.role, kPosition, exprs.symbol(plan.first_position),
            exprs.symbol(plan.end_position)};
  stage.rewrite([&](Expr expr) {
    return substitute(exprs, expr, exprs.variable(kRow), exprs.block(BlockField::Begin));
  });
  return stage;
}

LongRowPlan long_row_plan(Program& program, const Kernel& kernel) {
  LongRowPlan plan{{},
                   {},
                   program.add_symbol(),
                   program.add_symbol(),
                   program.add_symbol(),
                   program.add_symbol()};
  for (const Stage& stage : kernel.stages) {
    const Level* ragged = stage.find(LevelKind::Ragged);
    // A stage without a ragged level has nothing to cut, and an ordered one cannot be cut.
    if (ragged == nullptr || ragged->role == Role::Ordered) {
      plan.phases.push_back({stage, false});
      continue;
    }
    const Stage piece = on_a_piece(program.exprs, stage, plan);
    if (ragged->role == Role::Parallel) {
      plan.phases.push_back({piece, true});
      continue;
    }
    const auto [partial, merge] =
        split(program, piece, program.exprs.symbol(plan.piece), Size::symbol(plan.piece_count));
    for (const Store& store : partial.stores) plan.partials.push_back(store.buffer);
    plan.phases.insert(plan.phases.end(), {{partial, true}, {merge, false}});
  }
  return plan;
}

}  // namespace

void split_reductions(Program& program, const CostModel& costs) {
  for (Step& step : std::exchange(program.steps, {})) {
    auto* kernel = std::get_if<Kernel>(&program.steps.emplace_back(std::move(step)));
    const Level* outer = kernel != nullptr ? kernel->stages[0].find(LevelKind::Outer) : nullptr;
    if (outer == nullptr || outer->role == Role::Parallel) continue;
    const SymbolId blocks = kernel->block_counts.emplace_back(program.add_symbol());
    if (outer->role == Role::Ordered) {
      const Stage merge = split_updates(program, *kernel, Size::symbol(blocks), costs);
      // Lowering emitted a kernel that clears the result before the updates. The merge now writes
      // every element, so that kernel is removed.
      std::erase_if(program.steps, [&](const Step& earlier) {
        const auto* clear = std::get_if<Kernel>(&earlier);
        return clear != nullptr &&
               contains(map_each(clear->stages[0].stores, &Store::buffer), merge.stores[0].buffer);
      });
      program.steps.emplace_back(kernel_of_merge(program, merge, costs));
      continue;
    }
    const auto [partial, merge] = split(
        program, kernel->stages[0], program.exprs.block(BlockField::Number), Size::symbol(blocks));
    kernel->stages = {partial};
    program.steps.emplace_back(kernel_of_merge(program, merge, costs));
  }
}

void plan_long_rows(Program& program) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || !kernel->partition) continue;
    if (std::ranges::none_of(kernel->stages, &Stage::is_nested))
      kernel->long_rows = long_row_plan(program, *kernel);
  }
}

}  // namespace serried
