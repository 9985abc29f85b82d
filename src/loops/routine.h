#pragma once

#include <optional>
#include <vector>

#include "loops/stage.h"

namespace serried {

/// Where a routine's scalar argument comes from in each call. With a `buffer`, it is the stride of
/// that buffer's axis `index`. Without one, it is the program's symbol `index`.
struct Parameter {
  std::optional<BufferId> buffer;
  int index;

  bool operator==(const Parameter&) const = default;
};

/// A stage that is ready for code generation, and no longer refers to its program. Buffers and
/// symbols are renumbered as the arguments of the generated function, and each access has a single
/// flat index, counted in elements.
struct Routine {
  ExprPool exprs;
  Stage stage;
  std::vector<Parameter> parameters{};  // by the number of the routine's symbol
};

}  // namespace serried
