#pragma once

#include "loops/capabilities.h"
#include "runtime/backend.h"

namespace serried::cpu {

/// Compiles a routine with LLVM. Routines that print as the same text share their code, whatever
/// program they come from. The code is also cached on disk for later processes.
StageFunction compile_routine(Routine& routine);

/// Describes in words the schedule that `compile_routine` would choose.
std::string describe_schedule(Routine& routine);

inline std::optional<std::string_view> declines(const Stage& stage) {
  return stage.is_nested() ? std::optional("nests its reductions or its rows") : std::nullopt;
}

// The buffers of a stage are limited because the time that LLVM takes to order the loads and stores
// of a loop is quadratic in their number.
inline const Backend kBackend{.name = "llvm",
                              .capabilities = {.most_buffers = 32},
                              .compile = compile_routine,
                              .describe = describe_schedule,
                              .declines = declines,
                              .fallback = &kInterpreter};

/// How many routines have been compiled or loaded in this process.
int compiled_routines();

}  // namespace serried::cpu
