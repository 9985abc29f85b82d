#pragma once

#include <optional>
#include <vector>

#include "loops/stage.h"

namespace serried {

/// Where a routine's argument comes from in each call: a symbol of the program, or else the stride
/// of a buffer's axis.
struct Parameter {
  std::optional<BufferId> buffer;
  int index;

  bool operator==(const Parameter&) const = default;
};

/// A stage that is ready for code generation. It needs nothing of its program: buffers and symbols
/// are numbered as the arguments of its function, and each access has one index, in elements.
struct Routine {
  ExprPool exprs;
  Stage stage;
  std::vector<Parameter> parameters{};  // by the number of the routine's symbol
};

}  // namespace serried
