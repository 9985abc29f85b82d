#pragma once

#include "backends/llvm/tile.h"
#include "loops/routine.h"

namespace serried::cpu {

/// If the stage only copies or clears runs of adjacent elements, the number of its innermost
/// levels that make up one run. Otherwise 0.
size_t levels_in_copied_run(Routine& routine);

/// Emits the body of such a stage: loops over its runs, around `memmove` or `memset`. Those use
/// instructions that write a cache line without reading it first, which vector stores cannot.
void emit_copy(Builder& builder, Routine& routine, size_t levels_in_run);

}  // namespace serried::cpu
