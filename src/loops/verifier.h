#pragma once

#include "loops/program.h"

namespace serried {

/// Throws InternalError unless the program is well typed, everything is defined before it is used,
/// no block of a kernel reads what another block writes, and an argument is updated only after
/// every step that can fail.
void verify(const Program& program);

}  // namespace serried
