#pragma once

#include <string>

#include "backends/llvm/target.h"
#include "runtime/backend.h"

namespace llvm {
class Module;
}

namespace serried::cpu {

/// Schedules the routine and adds it to the module as a vectorised function called `name`, with the
/// signature of `StageFunction::entry`.
void emit_stage(llvm::Module& module, const std::string& name, Routine& routine,
                const Target& target);

}  // namespace serried::cpu
