#pragma once

#include "loops/program.h"

namespace serried {

/// Throws InternalError unless the program is well typed, everything is defined before it is used,
/// and no block of a kernel reads what another block writes.
void verify(const Program& program);

}  // namespace serried
