#pragma once

#include "loops/interpreter.h"

namespace serried {

/// Throws the DataError or IndexRangeError for a failed check.
[[noreturn]] void report(const Program& program, const FailedCheck& failed);

/// Generated code only reports that some check failed. This runs the block again in the
/// interpreter, to find the first failure and the values for its message, and throws that error.
[[noreturn]] void report_failure(const Program& program, const Stage& stage,
                                 const Environment& environment);

}  // namespace serried
