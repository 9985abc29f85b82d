#include "runtime/memory_plan.h"

#include <list>
#include <map>

#include "core/algorithm.h"
#include "core/error.h"

namespace serried {
namespace {

/// Follows the program in order, to decide where each symbol is bound, and to place each
/// requirement at the first point where all of its symbols are known.
class BindingPlanner {
 public:
  explicit BindingPlanner(const Program& program) : program_(program) {
    for (const Requirement& requirement : program.requirements) waiting_.push_back(&requirement);
    for (const Step& step : program.steps) {
      if (!std::holds_alternative<HostCall>(step))
        used_.merge(footprint_of(program, step).buffers());
    }
  }

  SizeBindings plan(const std::vector<BufferId>& buffers) {
    SizeBindings sizes;
    for (const BufferId buffer : buffers) {
      const Shape& shape = program_.buffers[buffer].shape;
      const size_t bound_before = bound_.size();
      for (int axis = 0; axis < count_of(shape); ++axis) {
        const auto symbol = shape[axis].as_symbol();
        if (symbol && bound_.insert(*symbol).second)
          sizes.bindings.push_back({*symbol, buffer, axis});
      }
      if (used_.contains(buffer) || bound_.size() > bound_before) sizes.inspected.push_back(buffer);
    }
    return with_due_requirements(sizes);
  }

  SizeBindings plan(const Measurement& measurement) {
    bound_.insert(measurement.symbol);
    return with_due_requirements({});
  }

  SizeBindings with_due_requirements(SizeBindings sizes) {
    std::erase_if(waiting_, [&](const Requirement* requirement) {
      const bool due = contains_all(bound_, requirement->symbols());
      if (due) sizes.requirements.push_back(requirement);
      return due;
    });
    return sizes;
  }

  bool has_planned_every_requirement() const { return waiting_.empty(); }

 private:
  const Program& program_;
  std::set<BufferId> used_;
  std::set<SymbolId> bound_;
  std::list<const Requirement*> waiting_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program) {
  BindingPlanner planner(program);
  MemoryPlan plan{planner.plan(program.inputs), {}};
  std::map<BufferId, int> last_use;
  for (const Step& step : program.steps) {
    const int number = count_of(plan.steps);
    StepPlan& planned = plan.steps.emplace_back();
    const Footprint footprint = footprint_of(program, step);
    planned.updates_an_argument = updates_an_argument(program, step);
    if (const auto* call = std::get_if<HostCall>(&step)) {
      planned.sizes = planner.plan(std::vector{call->result});
    } else if (const auto* measurement = std::get_if<Measurement>(&step)) {
      planned.sizes = planner.plan(*measurement);
    } else {
      std::ranges::copy_if(
          footprint.writes, std::back_inserter(planned.allocated), [&](BufferId buffer) {
            return !last_use.contains(buffer) && !program.buffers[buffer].is_strided();
          });
    }
    for (const BufferId buffer : footprint.reads) last_use[buffer] = number;
    for (const BufferId buffer : footprint.writes) last_use[buffer] = number;
  }
  invariant(planner.has_planned_every_requirement(),
            "a requirement has a size that is never bound");
  for (const BufferId output : program.outputs) last_use.erase(output);
  for (const auto& [buffer, step] : last_use) plan.steps[step].released.push_back(buffer);
  return plan;
}

std::vector<ScratchSlot> plan_scratch(const Program& program, const Kernel& kernel) {
  const auto touched = map_each(kernel.stages, &Stage::buffers);
  std::map<BufferId, int> last_use;
  for (int stage = 0; stage < count_of(touched); ++stage) {
    for (const BufferId buffer : touched[stage]) last_use[buffer] = stage;
  }
  std::vector<ScratchSlot> slots;
  std::set<BufferId> placed;
  for (int stage = 0; stage < count_of(touched); ++stage) {
    for (const BufferId buffer : touched[stage]) {
      if (!program.buffers[buffer].is_scratch() || !placed.insert(buffer).second) continue;
      // Of the free slots, the one that was used last is the most likely to be in a cache.
      const auto merit = [&](const ScratchSlot& slot) {
        const int last = last_use[slot.back()];
        return last < stage ? last : -1;
      };
      const auto best = std::ranges::max_element(slots, {}, merit);
      (best != slots.end() && merit(*best) >= 0 ? *best : slots.emplace_back()).push_back(buffer);
    }
  }
  return slots;
}

}  // namespace serried
