#pragma once

#include "loops/program.h"

namespace serried {

/// Lets a store bypass the caches if it is for the host, and its kernel does not read it back.
void mark_streams(Program& program);

}  // namespace serried
