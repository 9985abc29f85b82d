#pragma once

#include "loops/program.h"

namespace serried {

/// Puts stages that share an axis into one kernel, so that what one writes is still in cache when
/// the next reads it. Records why, wherever a value has to pass from one kernel to another.
void fuse_kernels(Program& program);

}  // namespace serried
