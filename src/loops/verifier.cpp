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
  if (expr->kind == ExprKind::Reduce) return 0;
  if (!expr->aggregates) return expr->variables;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  VariableSet variables = 0;
  for (const Expr operand : expr->operands) variables |= free_variables(operand, known);
  return known[expr] = variables;
}

void verify_stage(const Program& program, const Stage& stage) {
  VariableSet bound = 0;
  VariableSet reduced = 0;
  for (const Level& level : stage.levels) {
    invariant((bound & bit_of(level.variable)) == 0, "two levels share a variable");
    invariant(((level.begin->variables | level.end->variables) & ~bound) == 0,
              "a level's bounds use an inner variable");
    bound |= bit_of(level.variable);
    if (level.role == Role::Reduced) reduced |= bit_of(level.variable);
  }
  invariant(reduced == 0 || !stage.has(Role::Ordered), "a stage both reduces and runs in order");

  for (const Expr expr : stage.expressions_with_hints()) {
    invariant((expr->variables & ~bound) == 0, "a variable has no level");
    if (expr->kind == ExprKind::Operation) verify_operation(expr);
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
    for (const Store& store : stage.stores) written_here.insert(store.buffer);
  }
  if (kernel.long_rows) {
    for (const auto& phase : kernel.long_rows->phases) verify_stage(program, phase.stage);
  }
  const Level* outer = kernel.stages[0].find(LevelKind::Outer);
  const bool awaits_splitting = outer != nullptr && outer->role == Role::Ordered;
  if (awaits_splitting || (kernel.rows == 1 && !kernel.partition)) return;
  for (const auto& [buffer, accesses] : accesses_of(kernel)) {
    if (!written_here.contains(buffer) || !read_here.contains(buffer)) continue;
    invariant(accesses.alignment().has_value(), "a block reads what another block writes");
  }
}

}  // namespace

void verify(const Program& program) {
  std::set<BufferId> written(program.inputs.begin(), program.inputs.end());
  std::set<SymbolId> known = revealed_symbols(program, program.inputs);
  std::set<CheckId> passed;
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
        invariant(program.buffers[operand].is_hosts(), "a host call takes an internal buffer");
      }
    }
    invariant(contains_all(known, footprint.symbols), "a size is used before it is bound");
    invariant(contains_all(passed, footprint.after), "a step runs before its checks");
    passed.insert(footprint.checks.begin(), footprint.checks.end());
    for (const BufferId buffer : footprint.writes) {
      if (!program.buffers[buffer].is_scratch()) written.insert(buffer);
    }
  }
  for (const BufferId output : program.outputs) {
    invariant(written.contains(output), "an output is never written");
    invariant(program.buffers[output].is_hosts(), "an output is an internal buffer");
  }
}

}  // namespace serried
