#pragma once

#include "loops/capabilities.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// The LLVM back end. Routines with the same text share their code, whatever program they are from.
/// Code is kept on disk for later processes.
StageFunction compile_routine(Routine& routine);

/// The schedule that `compile_routine` gives it, in words.
std::string describe_schedule(Routine& routine);

inline std::optional<std::string_view> declines(const Stage& stage) {
  return stage.is_nested() ? std::optional("nests its reductions or its rows") : std::nullopt;
}

// The time that LLVM takes to order the loads and stores of a loop grows with their square.
inline const Backend kBackend{.name = "llvm",
                              .capabilities = {.most_buffers = 32},
                              .compile = compile_routine,
                              .describe = describe_schedule,
                              .declines = declines,
                              .fallback = &kInterpreter};

/// How many routines have been compiled or loaded in this process.
int compiled_routines();

}  // namespace serried::cpu
