#include "loops/summary.h"

#include "core/algorithm.h"

namespace serried {
namespace {

StepSummary summary_of(const Kernel& kernel, std::span<const int64_t> symbols) {
  std::string description = "one block";
  if (kernel.stages[0].find(LevelKind::Outer) != nullptr) {
    description = fmt::format("{} rows", kernel.rows.evaluate(symbols));
  }
  if (kernel.partition)
    description += fmt::format(" of {} elements", kernel.partition->elements.evaluate(symbols));
  const size_t stages = kernel.stages.size();
  Stage all;
  for (const Stage& stage : kernel.stages) {
    for (const Origin& origin : stage.origins) all.credit(origin);
  }
  const bool only_checks =
      std::ranges::all_of(kernel.stages, [](const Stage& stage) { return stage.stores.empty(); });
  if (only_checks) return {"checks " + description, all.origins};
  return {fmt::format("{}, {} stage{}", description, stages, stages == 1 ? "" : "s"), all.origins};
}

}  // namespace

std::vector<StepSummary> summarise(const Program& program, std::span<const int64_t> symbols) {
  std::set<BufferId> counted;
  return map_each(program.steps, [&](const Step& step) {
    StepSummary summary = std::visit(
        Overloaded{
            [&](const Kernel& kernel) { return summary_of(kernel, symbols); },
            [&](const Grouping& grouping) {
              const int64_t keys = program.buffers[grouping.keys].shape[0].evaluate(symbols);
              return StepSummary{fmt::format("groups {} indices", keys), {grouping.origin}};
            },
            [](const HostCall& call) { return StepSummary{"", {call.origin}, 0, call.function}; },
        },
        step);
    for (const BufferId id : footprint_of(program, step).writes) {
      const Buffer& buffer = program.buffers[id];
      if (summary.function || buffer.is_scratch() || !counted.insert(id).second) continue;
      summary.bytes_written += product(buffer.shape).evaluate(symbols) * bytes_of(buffer.dtype);
    }
    return summary;
  });
}

}  // namespace serried
