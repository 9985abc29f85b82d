#pragma once

#include "backends/llvm/schedule.h"

namespace serried::cpu {

/// Finds the gathers that read neighbouring fields of one record, such as the x, y and z of a
/// point, so that they can share one load for each lane. The schedule must have its loops.
std::unordered_map<Expr, Record> find_records(Routine& routine, const Schedule& schedule);

}  // namespace serried::cpu
