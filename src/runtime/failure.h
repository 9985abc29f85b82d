#pragma once

#include "loops/interpreter.h"

namespace serried {

[[noreturn]] void report(const Program& program, const FailedCheck& failed);

/// Generated code only notices that a check failed. The interpreter finds the first, and its
/// values.
[[noreturn]] void report_failure(const Program& program, const Stage& stage,
                                 const Environment& environment);

}  // namespace serried
