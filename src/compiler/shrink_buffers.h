#pragma once

#include "loops/program.h"

namespace serried {

/// Removes the stores and measurements that nothing reads, and turns each temporary that stays
/// within one kernel into scratch memory for one block.
void shrink_buffers(Program& program);

}  // namespace serried
