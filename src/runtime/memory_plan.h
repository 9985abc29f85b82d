#pragma once

#include <vector>

#include "loops/program.h"

namespace serried {

/// What happens when sizes become known: from the inputs, a host call or a measurement.
struct SizeBindings {
  std::vector<BufferId> inspected;  // those that kernels use, or that reveal a size
  struct Binding {
    SymbolId symbol;
    BufferId buffer;
    int axis;
  };
  std::vector<Binding> bindings;
  std::vector<const Requirement*> requirements;  // whose last symbol is bound now
};

struct StepPlan {
  std::vector<BufferId> allocated;  // before the step
  SizeBindings sizes;
  std::vector<BufferId> released;  // after it
};

/// A buffer lives from its first write to its last read.
struct MemoryPlan {
  SizeBindings inputs;
  std::vector<StepPlan> steps;
};

MemoryPlan plan_memory(const Program& program);

}  // namespace serried
