#include "backends/halide/pipeline.h"

#include <iostream>
#include <ranges>

#include "backends/halide/arithmetic.h"
#include "backends/halide/expressions.h"
#include "backends/halide/schedule.h"
#include "backends/levels.h"
#include "core/algorithm.h"
#include "core/debug.h"
#include "core/error.h"
#include "cost/model.h"

namespace serried::halide {
namespace {

using enum ScalarOp;
using Halide::Func;
using Terms = std::vector<Halide::Expr>;

Halide::Target host_target() {
  return Halide::get_jit_target_from_environment()
      .with_feature(Halide::Target::StrictFloat)
      .with_feature(Halide::Target::NoAsserts)
      .with_feature(Halide::Target::NoBoundsQuery);
}

Halide::Expr combined(ScalarOp op, const Halide::Expr& a, const Halide::Expr& b) {
  switch (op) {
    case Add: return a + b;
    case Mul: return a * b;
    case Min: return Halide::min(a, b);
    case Max: return Halide::max(a, b);
    case And: return a && b;
    case Or: return a || b;
    default: throw InternalError("not a reduction");
  }
}

// Halide traverses a definition as a tree, which takes exponential time unless shared
// subexpressions are bound to names first.
Halide::Expr with_cse(const Halide::Expr& value) {
  return Halide::Internal::common_subexpression_elimination(value);
}

Halide::Expr element(const Halide::FuncRef& call, int at) {
  return call.size() > 1 ? Halide::Expr(call[at]) : Halide::Expr(call);
}

Output output_of(Routine& routine, const Store& store) {
  ExprPool& exprs = routine.exprs;
  Output output{store.buffer, store.value->dtype, store.index[0], {}};
  for (const Level& level : std::views::reverse(routine.stage.levels)) {
    if (level.role != Role::Parallel) continue;
    output.strides.push_back(stride_of(exprs, store.index[0], level.variable));
    invariant(output.strides.back() != nullptr, "a store's index is not linear");
    output.first =
        substitute(exprs, output.first, exprs.variable(level.variable), exprs.integer(0));
  }
  return output;
}

/// Stores that become one Func. Those in a Halide tuple share their computation, but must also have
/// the same strides.
struct StoreGroup {
  std::vector<Expr> strides;
  std::vector<Output> outputs{};
  std::vector<Expr> values{};
  std::vector<Expr> aggregates{};  // the reductions that the values use
  Schedule schedule{};
};

/// Simplifies the routine's levels, groups its stores, and schedules each group.
std::vector<StoreGroup> plan_stores(Routine& routine) {
  simplify_levels(routine);
  std::vector<StoreGroup> groups;
  for (const Store& store : routine.stage.stores) {
    const Output output = output_of(routine, store);
    auto group = std::ranges::find(groups, output.strides, &StoreGroup::strides);
    if (group == groups.end()) group = groups.insert(group, StoreGroup{output.strides});
    group->outputs.push_back(output);
    group->values.push_back(store.value);
  }
  for (StoreGroup& group : groups) {
    group.aggregates = post_order(group.values);
    std::erase_if(group.aggregates, [](Expr expr) { return expr->kind != ExprKind::Reduce; });
    group.schedule = choose_schedule(routine.stage, !group.aggregates.empty(),
                                     host_target().natural_vector_size<float>());
  }
  return groups;
}

/// Builds the pipeline of a stage: one Func for each group of stores, and one more that reports
/// whether a check failed.
class Builder {
 public:
  explicit Builder(Routine& routine) : exprs_(routine.exprs), stage_(routine.stage) {
    for (const Level& level : std::views::reverse(stage_.levels))
      (level.role == Role::Parallel ? parallel_ : reduced_).push_back(level);
  }

  Pipeline build(const std::vector<StoreGroup>& groups) {
    std::vector<Func> funcs = map_each(groups, [&](const auto& group) { return func_of(group); });
    if (!stage_.checks.empty()) funcs.push_back(failure());

    std::vector<Halide::Argument> arguments;
    for (const auto& [expr, parameter] : values_.scalars) {
      arguments.emplace_back(parameter.name(), Halide::Argument::InputScalar, parameter.type(), 0,
                             Halide::ArgumentEstimates{});
      result_.scalars.push_back(expr);
    }
    for (const auto& [buffer, parameter] : values_.buffers) {
      arguments.emplace_back(parameter.name(), Halide::Argument::InputBuffer, parameter.type(), 1,
                             Halide::ArgumentEstimates{});
      result_.inputs.emplace_back(buffer, parameter.type());
    }
    for (const Expr expr : stage_.expressions()) {
      if (expr->kind == ExprKind::Symbol)
        result_.symbol_count = std::max<size_t>(result_.symbol_count, expr->id + 1);
    }
    Halide::Pipeline pipeline(funcs);
    pipeline.set_jit_externs(externs());
    if (debugging("halide")) std::cerr << pipeline.compile_to_module(arguments, "stage", target_);
    result_.callable = pipeline.compile_to_callable(arguments, target_);
    return result_;
  }

 private:
  static std::vector<Halide::Var> variables_of(const std::vector<Level>& levels) {
    return map_each(levels,
                    [](const Level& level) { return Expressions::variable(level.variable); });
  }

  /// The reduction domain of these levels. An RDom's bounds cannot depend on the row, so a ragged
  /// level spans the elements of the whole block, and `add_totals` restricts it with `where`.
  Halide::RDom domain_of(const std::vector<Level>& levels) {
    return Halide::RDom(map_each(levels, [&](const Level& level) {
      const auto in_row = [&](Expr bound, Expr row) {
        return values_.position(level.kind == LevelKind::Ragged
                                    ? substitute(exprs_, bound, exprs_.variable(kRow), row)
                                    : bound);
      };
      const Halide::Expr begin = in_row(level.begin, exprs_.block(BlockField::Begin));
      return Halide::Range(
          begin,
          in_row(level.end, exprs_.sub(exprs_.block(BlockField::End), exprs_.integer(1))) - begin);
    }));
  }

  /// Whether a sum may have more than kLongSum terms, and so needs a wider accumulator.
  bool sums_may_drift() const {
    int64_t terms = 1;
    for (const Level& level : reduced_) {
      terms *= std::min(level.end->as_integer().value_or(kLongSum + 1), kLongSum + 1);
      if (terms > kLongSum) return true;
    }
    return false;
  }

  // Defines the Func that accumulates the reductions. `rfactor` must prove the update associative,
  // which it can do only for plain operations. So the terms are computed in a separate Func, and a
  // float minimum or maximum skips NaNs, while an extra boolean total records whether there was
  // one.
  void add_totals(Nest& nest, const std::vector<Expr>& aggregates) {
    Terms terms;
    Terms identities;
    std::vector<ScalarOp> ops;
    const auto add = [&](ScalarOp op, DType dtype, const Halide::Expr& term) {
      const bool wraps = is_integer(dtype) && (op == Add || op == Mul);
      const Halide::Expr identity = constant(identity_of(op, dtype));
      terms.push_back(wraps ? as_unsigned(term) : term);
      identities.push_back(wraps ? as_unsigned(identity) : identity);
      ops.push_back(op);
    };
    const auto notes_nan = [](Expr aggregate) {
      return is_float(aggregate->dtype) && (aggregate->op == Min || aggregate->op == Max);
    };
    for (const Expr aggregate : aggregates) {
      const auto [op, own] = std::pair(aggregate->op, aggregate->dtype);
      const DType dtype = op == Add && sums_may_drift() ? serial_dtype(own) : own;
      const Halide::Expr term = converted(values_.value(aggregate->operands[0]), own, dtype);
      add(op, dtype,
          notes_nan(aggregate)
              ? Halide::select(is_unordered(term), constant(identity_of(op, dtype)), term)
              : term);
      if (notes_nan(aggregate)) add(Or, DType::Bool, is_unordered(term));
    }
    Func each("terms");
    each(concatenated(variables_of(reduced_), nest.parallel)) =
        Halide::Tuple(map_each(terms, with_cse));

    Halide::RDom domain = domain_of(reduced_);
    Terms at;
    for (int i = 0; i < count_of(reduced_); ++i) {
      at.emplace_back(nest.reduced.emplace_back(domain[i]));
      if (reduced_[i].kind != LevelKind::Ragged) continue;
      domain.where(domain[i] >= values_.position(reduced_[i].begin));
      domain.where(domain[i] < values_.position(reduced_[i].end));
    }
    at.insert(at.end(), nest.parallel.begin(), nest.parallel.end());

    const Func& totals = nest.totals.emplace("totals");
    const auto total = [&](int number) { return element(totals(nest.parallel), number); };
    totals(nest.parallel) = Halide::Tuple(identities);
    Terms updates;
    for (int i = 0; i < count_of(ops); ++i)
      updates.push_back(combined(ops[i], total(i), element(each(at), i)));
    totals(nest.parallel) = Halide::Tuple(updates);

    int next = 0;
    for (const Expr aggregate : aggregates) {
      const Halide::Type type = register_type(aggregate->dtype);
      Halide::Expr result = total(next++);
      result = is_integer(aggregate->dtype) ? Halide::reinterpret(type, result)
                                            : Halide::cast(type, result);
      if (notes_nan(aggregate))
        result =
            Halide::select(total(next++), constant(Scalar::of_real(NAN, aggregate->dtype)), result);
      values_.define(aggregate, result);
    }
  }

  Func func_of(const StoreGroup& group) {
    const auto& [strides, outputs, stored, aggregates, schedule] = group;
    result_.outputs = concatenated(result_.outputs, outputs);
    Nest nest{Func("output"), variables_of(parallel_)};
    values_.forget_values();
    if (!aggregates.empty()) add_totals(nest, aggregates);
    nest.output(nest.parallel) = Halide::Tuple(map_each(stored, [&](Expr value) {
      return with_cse(Halide::cast(memory_type(value->dtype), values_.value(value)));
    }));
    for (Halide::OutputImageParam& buffer : nest.output.output_buffers()) {
      // Halide requires an innermost stride of 1 unless that constraint is cleared.
      if (!strides.empty() && strides[0]->as_integer() != 1) buffer.dim(0).set_stride({});
    }
    for (int i = 0; i < count_of(parallel_); ++i) {
      const auto extent = parallel_[i].end->as_integer();
      if (extent) nest.output.bound(nest.parallel[i], 0, static_cast<int>(*extent));
    }
    apply_schedule(schedule, nest);
    return nest.output;
  }

  Func failure() {
    Halide::Expr holds = Halide::Internal::const_true();
    for (const Check& check : stage_.checks) holds = holds && values_.value(check.condition);
    Func fails("fails");
    fails(variables_of(parallel_)) = with_cse(Halide::cast<uint8_t>(!holds));
    if (parallel_.empty()) return fails;
    const Halide::RDom domain = domain_of(parallel_);
    Terms at;
    for (int i = 0; i < domain.dimensions(); ++i) at.emplace_back(domain[i]);
    Func failed("failed");
    failed() = Halide::cast<uint8_t>(0);
    failed() = Halide::max(failed(), fails(at));
    failed.update().atomic().vectorize(domain[0], target_.natural_vector_size<float>(),
                                       Halide::TailStrategy::GuardWithIf);
    return failed;
  }

  ExprPool& exprs_;
  const Stage& stage_;
  const Halide::Target target_ = host_target();
  std::vector<Level> parallel_;
  std::vector<Level> reduced_;
  Expressions values_{exprs_};
  Pipeline result_;
};

}  // namespace

Pipeline build_pipeline(Routine& routine) {
  try {
    const std::vector<StoreGroup> groups = plan_stores(routine);
    return Builder(routine).build(groups);
  } catch (const Halide::Error& error) {
    throw InternalError(error.what());
  }
}

std::string describe_schedule(Routine& routine) {
  std::vector<std::string> parts = map_each(
      plan_stores(routine), [](const StoreGroup& group) { return to_string(group.schedule); });
  if (!routine.stage.checks.empty()) parts.emplace_back("checks");
  return join(parts, std::identity(), ", then ");
}

}  // namespace serried::halide
