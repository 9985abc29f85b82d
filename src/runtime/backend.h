#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>

#include "loops/capabilities.h"
#include "loops/interpreter.h"
#include "loops/routine.h"
#include "runtime/remote.h"
#include "runtime/workers.h"

namespace serried {

/// Runs one block of a stage, and says whether a check failed.
struct StageFunction {
  bool (*entry)(std::byte* const* buffers, const int64_t* symbols, int64_t begin, int64_t end,
                int64_t number, const void* closure, const Workers* workers);
  std::shared_ptr<const void> closure{};  // which also keeps the code

  /// `workers` are the threads that this block has to itself.
  bool operator()(std::byte* const* buffers, const int64_t* symbols, const Block& block,
                  const Workers& workers) const {
    return entry(buffers, symbols, block.begin, block.end, block.number, closure.get(), &workers);
  }
};

/// A code generator, and all that the compiler and the runtime know of it.
struct Backend {
  std::string_view name;
  Capabilities capabilities{};
  /// It may be called from any thread, and may take the routine over. Without it, the interpreter
  /// runs the kernels.
  StageFunction (*compile)(Routine& routine) = nullptr;
  /// How it would run the loops of a routine, for `explain`. It may be left out.
  std::string (*describe)(Routine& routine) = nullptr;

  // A kernel goes to the fallback if any stage is declined, or is too large in the call at hand.
  /// What it is about a stage that this back end does not take, such as "checks a total".
  std::optional<std::string_view> (*declines)(const Stage& stage) = nullptr;
  int64_t most_elements = std::numeric_limits<int64_t>::max();  // of a buffer or a loop
  const Backend* fallback = nullptr;

  /// For a device with memory of its own, in place of `compile`. The program outlives the result.
  std::function<RemoteProgram(const Program&)> load{};
  RemoteMemory* memory = nullptr;
};

inline const Backend kInterpreter{"interpreter"};

}  // namespace serried
