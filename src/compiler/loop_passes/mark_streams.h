#pragma once

#include "loops/program.h"

namespace serried {

/// Marks what passes between memory and the caches: the buffers that each stage is the first of its
/// kernel to touch, and the stores for the host that their kernel does not read back. A stage with
/// much arithmetic is told what the next block will need.
void mark_streams(Program& program);

}  // namespace serried
