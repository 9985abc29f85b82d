#pragma once

#include <string>

#include "backends/llvm/target.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// Compiles the routine to an object file that defines the function `name`. This is thread-safe.
/// SERRIED_DEBUG=llvm prints the optimised IR, and SERRIED_DEBUG=asm the assembly.
std::string object_code(Routine& routine, const std::string& name, const Target& target);

}  // namespace serried::cpu
