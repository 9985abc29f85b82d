#pragma once

#include "loops/program.h"

namespace serried {

/// Copies what a costly stage over short rows needs of each row to scratch, once for each element.
/// The stage then no longer tells rows apart, and can run across them in full vectors.
void spread_row_values(Program& program);

}  // namespace serried
