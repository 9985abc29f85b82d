#pragma once

#include "loops/program.h"

namespace serried {

/// Turns each temporary that stays within one kernel into scratch memory for one block.
void shrink_buffers(Program& program);

}  // namespace serried
