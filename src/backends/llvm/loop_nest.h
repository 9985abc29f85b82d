#pragma once

#include <string>

#include "backends/llvm/target.h"
#include "runtime/backend.h"

namespace llvm {
class Module;
}

namespace serried::cpu {

/// Adds a StageFunction of that name to the module, already vectorised.
void emit_stage(llvm::Module& module, const std::string& name, Routine& routine,
                const Target& target);

}  // namespace serried::cpu
