#pragma once

#include "loops/program.h"

namespace serried {

/// Removes the stores and measurements that nothing reads, and the stages that are left empty.
void remove_dead_stores(Program& program);

}  // namespace serried
