#pragma once

#include "loops/program.h"

namespace serried {

/// Lets the order of a partition be held in 32 bits, if only this program's kernels read it.
void narrow_orders(Program& program);

}  // namespace serried
