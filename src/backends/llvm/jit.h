#pragma once

#include "loops/capabilities.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// The LLVM back end. Routines with the same text share their code, whatever program they are from.
/// Code is kept on disk for later processes.
StageFunction compile_routine(Routine& routine);

// The time that LLVM takes to order the loads and stores of a loop grows with their square.
inline const Backend kBackend{
    .name = "llvm", .capabilities = {.most_buffers = 32}, .compile = compile_routine};

/// How many routines have been compiled or loaded in this process.
int compiled_routines();

}  // namespace serried::cpu
