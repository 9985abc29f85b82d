#pragma once

#include <vector>

#include "loops/program.h"

namespace serried {

/// What the runtime does when sizes become known, from the inputs, a host call or a measurement.
struct SizeBindings {
  /// The buffers to ask the host about: those that kernels use, and those that reveal a size.
  std::vector<BufferId> inspected;
  struct Binding {
    SymbolId symbol;
    BufferId buffer;
    int axis;
  };
  std::vector<Binding> bindings;
  /// The requirements to check here, because their last symbol has just been bound.
  std::vector<const Requirement*> requirements;
};

struct StepPlan {
  std::vector<BufferId> allocated;  // before the step
  SizeBindings sizes;
  std::vector<BufferId> released;  // after the step
  bool updates_an_argument = false;
};

/// When each buffer is allocated and released, and when each size becomes known. A buffer lives
/// from its first write to its last use, and outputs are never released.
struct MemoryPlan {
  SizeBindings inputs;
  std::vector<StepPlan> steps;
};

MemoryPlan plan_memory(const Program& program);

/// Scratch buffers that share their memory, since each is dead before the next is written.
using ScratchSlot = std::vector<BufferId>;

/// Reusing memory keeps the scratch of a kernel with many stages in the caches.
std::vector<ScratchSlot> plan_scratch(const Program& program, const Kernel& kernel);

}  // namespace serried
