#pragma once

#include <cstddef>
#include <cstdint>

#include "loops/stage.h"

namespace serried {

/// A stage that is ready for code generation. It knows nothing of its program: buffers and symbols
/// are numbered as the arguments of its function, and each access has one index, in elements.
struct Routine {
  ExprPool exprs;
  Stage stage;
};

/// Runs one block of a stage, and says whether a check failed.
using StageFunction = bool (*)(std::byte* const* buffers, const int64_t* symbols, int64_t begin,
                               int64_t end, int64_t number);

/// Makes code that lives as long as the process. It may be called from any thread.
using Backend = StageFunction (*)(Routine& routine);

}  // namespace serried
