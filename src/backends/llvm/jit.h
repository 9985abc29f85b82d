#pragma once

#include "loops/capabilities.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// The LLVM back end. Routines with the same text share their code, whatever program they are from.
/// Code is kept on disk for later processes.
StageFunction compile_routine(Routine& routine);

inline const Backend kBackend{.name = "llvm", .compile = compile_routine};

/// How many routines have been compiled or loaded in this process.
int compiled_routines();

}  // namespace serried::cpu
