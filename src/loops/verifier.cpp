#include "loops/verifier.h"

#include "core/algorithm.h"
#include "core/error.h"
#include "loops/alignment.h"

namespace serried {
namespace {

void verify_access(const Buffer& buffer, const Index& index, DType dtype) {
  invariant(buffer.storage != Storage::Foreign, "a kernel touches a foreign value");
  invariant(buffer.dtype == dtype, "an access has another dtype than its buffer");
  invariant(index.size() == buffer.shape.size(), "an access has another rank than its buffer");
  for (const Expr at : index) invariant(at->dtype == DType::I64, "an index is not i64");
}

void verify_operation(Expr expr) {
  const auto& operands = expr->operands;
  const bool selects = expr->op == ScalarOp::Select;
  invariant(count_of(operands) == info_of(expr->op).arity, "wrong number of operands");
  invariant(takes(expr->op, operands.back()->dtype), "an operation on a dtype that it lacks");
  invariant(operands[selects ? 1 : 0]->dtype == operands.back()->dtype, "operands differ in dtype");
  invariant(!selects || operands[0]->dtype == DType::Bool, "a condition is not bool");
}

// The variables that `expr` uses outside any Reduce.
VariableSet free_variables(Expr expr, std::unordered_map<Expr, VariableSet>& known) {
  if (expr->kind == ExprKind::Reduce || expr->kind == ExprKind::Place) return 0;
  if (!expr->aggregates) return expr->variables;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  VariableSet variables = 0;
  for (const Expr operand : expr->operands) variables |= free_variables(operand, known);
  return known[expr] = variables;
}

// A partner must stay within its row. Otherwise it could reach the elements of another block, which
// alignment analysis assumes that it cannot.
void verify_partner(const Level& partner, const Level* ragged) {
  invariant(ragged != nullptr && ragged->variable == kPosition, "a partner has no position");
  const auto is_position = [](Expr expr) {
    return expr->kind == ExprKind::Variable && expr->id == kPosition;
  };
  for (const Expr bound : {partner.begin, partner.end}) {
    const bool is_next = bound->is(ScalarOp::Add) && is_position(bound->operands[0]) &&
                         bound->operands[1]->as_integer() == 1;
    invariant(bound == ragged->begin || bound == ragged->end || is_position(bound) || is_next,
              "a partner may leave its row");
  }
}

void verify_inner_reduction(Expr inner, VariableSet of_levels) {
  const VariableSet own = bit_of(inner->id);
  invariant(!inner->aggregates, "an inner reduction needs the stage's total");
  invariant(takes(inner->op, inner->dtype), "an aggregate of a dtype that it lacks");
  for (const Expr bound : from_nth(inner->operands, 1)) {
    invariant(bound->dtype == DType::I64 && (bound->variables & own) == 0,
              "an inner reduction has a bad bound");
  }
  const bool is_bound_again = std::ranges::any_of(post_order(inner->operands), [&](Expr part) {
    return part->kind == ExprKind::InnerReduce && part->id == inner->id;
  });
  invariant(inner->id >= kFirstDense && (of_levels & own) == 0 && !is_bound_again,
            "two loops share a variable");
}

// Verifies a store into an argument. Back ends may reorder the loads and stores of a stage, so the
// result must not depend on their order: an iteration may read only the element that it writes.
void verify_update(const Stage& stage, const Store& update, bool has_distinct_places) {
  invariant(stage.stores.size() == 1, "an update shares its stage with another store");
  // Loaded indices may repeat, and then only a loop that runs in order says which store is last.
  for (const Level& level : stage.levels) {
    const auto may_repeat = [&](Expr index) {
      return index->loads && (index->variables & bit_of(level.variable)) != 0;
    };
    invariant(has_distinct_places || level.role != Role::Parallel ||
                  std::ranges::none_of(update.index, may_repeat),
              "two iterations may update one place");
  }
  for (const Expr expr : stage.expressions()) {
    if (expr->kind != ExprKind::Load || expr->id != update.buffer) continue;
    invariant(expr->indices() == update.index && !stage.has(Role::Ordered),
              "an update reads what it may have overwritten");
  }
}

void verify_stage(const Program& program, const Stage& stage) {
  VariableSet bound = 0;
  VariableSet reduced = 0;
  VariableSet parallel = 0;
  for (const Level& level : stage.levels) {
    invariant((bound & bit_of(level.variable)) == 0, "two levels share a variable");
    invariant(((level.begin->variables | level.end->variables) & ~bound) == 0,
              "a level's bounds use an inner variable");
    // Parallel loops run outside all others, wherever they are listed.
    invariant(level.role != Role::Parallel ||
                  ((level.begin->variables | level.end->variables) & ~parallel) == 0,
              "a parallel level's bounds use a sequential variable");
    if (level.role == Role::Parallel) parallel |= bit_of(level.variable);
    if (level.variable == kPartner) verify_partner(level, stage.find(LevelKind::Ragged));
    bound |= bit_of(level.variable);
    if (level.role == Role::Reduced) reduced |= bit_of(level.variable);
  }
  invariant(reduced == 0 || !stage.has(Role::Ordered), "a stage both reduces and runs in order");

  for (const Expr root : concatenated(stage.sinks(), stage.upcoming))
    invariant((root->variables & ~bound) == 0, "a variable has no level");
  for (const Expr expr : stage.expressions_with_hints()) {
    if (expr->kind == ExprKind::InnerReduce) verify_inner_reduction(expr, bound);
    if (expr->kind == ExprKind::Operation) verify_operation(expr);
    invariant(expr->kind != ExprKind::Place || (stage.selects() && std::has_single_bit(reduced)),
              "a place is not the only result of a stage with one reduced level");
    if (expr->kind == ExprKind::Load) {
      verify_access(program.buffers.at(expr->id), expr->indices(), expr->dtype);
      invariant(expr->guard()->dtype == DType::Bool, "a guard is not bool");
    }
    if (expr->kind == ExprKind::Reduce || expr->kind == ExprKind::Scan) {
      invariant(!expr->operands[0]->aggregates, "reductions or scans are nested");
      invariant(takes(expr->op, expr->dtype), "an aggregate of a dtype that it lacks");
      invariant(stage.has(expr->kind == ExprKind::Scan ? Role::Ordered : Role::Reduced),
                "an aggregate has no level to run over");
    }
  }
  std::unordered_map<Expr, VariableSet> known;
  Stage results = stage;
  std::erase_if(results.stores, std::mem_fn(&Store::for_each_term));
  for (const Expr sink : results.sinks()) {
    invariant((free_variables(sink, known) & reduced) == 0, "a reduced variable escapes");
  }
  for (const Store& store : stage.stores) {
    const Buffer& buffer = program.buffers.at(store.buffer);
    verify_access(buffer, store.index, store.value->dtype);
    invariant(!store.for_each_term || (reduced != 0 && !store.value->aggregates),
              "a store for each term has no terms, or needs their total");
    invariant(buffer.storage != Storage::Given, "a kernel writes to a given tensor");
  }
}

void verify_kernel(const Program& program, const Kernel& kernel,
                   const std::set<BufferId>& written) {
  std::set<BufferId> written_here;
  std::set<BufferId> read_here;
  for (const Stage& stage : kernel.stages) {
    verify_stage(program, stage);
    const bool is_for_each_block = std::ranges::all_of(stage.stores, [](const Store& store) {
      return !store.index.empty() && is_block_number(store.index[0]);
    });
    invariant(stage.find(LevelKind::Outer) != nullptr || kernel.rows == 1 || is_for_each_block,
              "a stage lacks its kernel's axis");
    invariant(stage.find(LevelKind::Ragged) == nullptr || kernel.partition.has_value(),
              "a ragged level has no partition");
    for (const BufferId buffer : stage.reads()) {
      invariant(written.contains(buffer) || written_here.contains(buffer),
                "a stage reads what nothing has written");
      read_here.insert(buffer);
    }
    for (const Store& store : stage.stores) {
      written_here.insert(store.buffer);
      // A patch knows which of its axes have distinct places, though its index may not show it.
      if (kernel.overwrites || program.buffers[store.buffer].storage == Storage::Updated)
        verify_update(stage, store, kernel.overwrites);
    }
  }
  if (kernel.long_rows) {
    for (const auto& phase : kernel.long_rows->phases) verify_stage(program, phase.stage);
  }
  // The rest looks for races between blocks. A scatter along the outer axis is exempt, because
  // `split_reductions` has yet to give each block its own copy of the result. So is a kernel with a
  // single block.
  const Level* outer = kernel.stages[0].find(LevelKind::Outer);
  const bool awaits_splitting = outer != nullptr && outer->role == Role::Ordered;
  invariant(!awaits_splitting || !updates_an_argument(program, kernel),
            "two blocks may update one place");
  if (awaits_splitting || kernel.overwrites || (kernel.rows == 1 && !kernel.partition)) return;
  for (const auto& [buffer, accesses] : accesses_of(kernel)) {
    if (!written_here.contains(buffer) || accesses.alignment()) continue;
    invariant(!read_here.contains(buffer), "a block reads what another block writes");
    invariant(program.buffers[buffer].storage != Storage::Updated,
              "two blocks may update one place");
  }
}

}  // namespace

void verify(const Program& program) {
  std::set<BufferId> written(program.inputs.begin(), program.inputs.end());
  std::set<SymbolId> known = revealed_symbols(program, program.inputs);
  std::set<CheckId> passed;
  auto undone = std::ranges::count_if(program.steps, undoes);  // of the updates still to come
  for (const Step& step : program.steps) {
    const Footprint footprint = footprint_of(program, step);
    if (const auto* kernel = std::get_if<Kernel>(&step)) {
      verify_kernel(program, *kernel, written);
      known.insert(kernel->block_counts.begin(), kernel->block_counts.end());
    } else {
      invariant(contains_all(written, footprint.reads), "a step reads too early");
    }
    if (const auto* measurement = std::get_if<Measurement>(&step))
      known.insert(measurement->symbol);
    if (const auto* call = std::get_if<HostCall>(&step)) {
      known.merge(revealed_symbols(program, {call->result}));
      for (const BufferId operand : call->operands) {
        invariant(program.buffers[operand].is_owned_by_host(),
                  "a host call takes an internal buffer");
      }
    }
    invariant(contains_all(known, footprint.symbols), "a size is used before it is bound");
    invariant(contains_all(passed, footprint.after), "a step runs before its checks");
    // A call that fails must leave its arguments as they were.
    if (updates_an_argument(program, step)) --undone;
    invariant(undone >= 0 || !may_fail(step, footprint), "a step may fail after an update");
    passed.insert(footprint.checks.begin(), footprint.checks.end());
    for (const BufferId buffer : footprint.writes) {
      if (!program.buffers[buffer].is_scratch()) written.insert(buffer);
    }
  }
  for (const BufferId output : program.outputs) {
    invariant(written.contains(output), "an output is never written");
    invariant(program.buffers[output].is_owned_by_host(), "an output is an internal buffer");
  }
}

}  // namespace serried
