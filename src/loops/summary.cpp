#include "loops/summary.h"

#include "core/algorithm.h"
#include "core/error.h"
#include "core/polynomial.h"

namespace serried {
namespace {

std::string_view work_of(Algorithm algorithm) {
  using enum Algorithm;
  switch (algorithm) {
    case GroupBy: return "groups {} indices";
    case Compact: return "compacts a mask of {}";
    case Rank: return "ranks a mask of {}";
    case SortAscending:
    case SortDescending:
    case OrderRows: return "sorts {} values";
    case Select: return "selects by rank among {} values";
    case SearchLeft:
    case SearchRight: return "searches for {} values";
    case Distinct: return "finds the distinct among {} values";
    case Concatenate: return "joins {} values";
    case Assign: return "writes on all threads into {} values";
    case ListNonzeros: return "lists the nonzeros among {} values";
  }
  throw InternalError("an unknown algorithm");
}

StepSummary summary_of(const Program& program, const AlgorithmCall& call,
                       std::span<const int64_t> symbols) {
  const bool counts_result =
      call.algorithm == Algorithm::Concatenate || call.algorithm == Algorithm::Assign;
  const BufferId counted = counts_result ? call.results[0].value() : call.operands.back();
  const int64_t values = product(program.buffers[counted].shape).evaluate(symbols);
  return {fmt::format(fmt::runtime(work_of(call.algorithm)), values), {call.origin}};
}

StepSummary summary_of(const Kernel& kernel, std::span<const int64_t> symbols) {
  std::string description = "one block";
  if (kernel.stages.back().find(LevelKind::Outer) != nullptr) {
    description = fmt::format("{} rows", kernel.rows.evaluate(symbols));
  }
  if (kernel.partition)
    description += fmt::format(" of {} elements", kernel.partition->elements.evaluate(symbols));
  const size_t stages = kernel.stages.size();
  Stage all;
  for (const Stage& stage : kernel.stages) {
    for (const Origin& origin : stage.origins) all.add_origin(origin);
  }
  const bool only_checks =
      std::ranges::all_of(kernel.stages, [](const Stage& stage) { return stage.stores.empty(); });
  if (kernel.undoes) return {"undoes an update if the call fails", all.origins};
  if (kernel.overwrites) return {description + ", in place", all.origins};
  if (only_checks) return {"checks " + description, all.origins};
  return {fmt::format("{}, {} stage{}", description, stages, stages == 1 ? "" : "s"), all.origins};
}

int64_t bytes_overwritten(const Kernel& kernel, std::span<const int64_t> symbols) {
  const Stage& stage = kernel.stages[0];
  Size bytes = kernel.rows * bytes_of(stage.stores[0].value->dtype);
  for (const Level& level : stage.levels) {
    if (level.kind == LevelKind::Dense) bytes = bytes * level.extent;
  }
  return bytes.evaluate(symbols);
}

}  // namespace

std::string StepSummary::how() const {
  const auto clause = [](const char* start, const std::string& rest) {
    return rest.empty() ? "" : start + rest;
  };
  return clause("; by ", codegen) + clause(", as ", reason) +
         clause("; reduction split by ", split_by);
}

std::vector<StepSummary> summarise(const Program& program, std::span<const int64_t> symbols) {
  std::set<BufferId> counted;
  std::vector<StepSummary> summaries;
  for (const Step& step : program.steps) {
    if (std::holds_alternative<Measurement>(step)) continue;
    StepSummary summary = std::visit(
        Overloaded{
            [&](const Kernel& kernel) { return summary_of(kernel, symbols); },
            [&](const AlgorithmCall& call) { return summary_of(program, call, symbols); },
            [](const Measurement&) { return StepSummary{}; },
            [](const HostCall& call) { return StepSummary{"", {call.origin}, 0, call.function}; },
        },
        step);
    const Footprint footprint = footprint_of(program, step);
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel != nullptr && kernel->overwrites) {
      summary.bytes_written = kernel->undoes ? 0 : bytes_overwritten(*kernel, symbols);
      summaries.push_back(std::move(summary));
      continue;
    }
    for (const BufferId id : footprint.writes) {
      // A tensor that several steps write in pieces counts once. A step that also reads the tensor
      // updates it, and counts it again.
      if (footprint.reads.contains(id)) counted.erase(id);
      const Buffer& buffer = program.buffers[id];
      if (summary.function || buffer.is_scratch() || !counted.insert(id).second) continue;
      const int64_t elements = product(buffer.shape).evaluate(symbols);
      summary.bytes_written =
          checked_add(summary.bytes_written, checked_mul(elements, bytes_of(buffer.dtype)));
    }
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

}  // namespace serried
