#pragma once

#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// Within each kernel, runs stages with the same loops as one, and finishes a reduction in the
/// stage that computes it. Values then pass in registers, and loads are shared.
void merge_stages(Program& program, Capabilities capabilities);

}  // namespace serried
