#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// For a costly stage over short rows, copies the per-row values that it uses into scratch, once
/// for each element. The stage then no longer depends on the row, and can run as one flat loop with
/// full vectors.
///
///   before:  for row, for pos:  b3[pos] = costly(b1:f32[pos], b2:f32[row])
///   after:   for row, for pos:  b4[pos] = b2:f32[row]
///            for row, for pos:  b3[pos] = costly(b1:f32[pos], b4:f32[pos])
///
/// Must run after `merge_stages`, which would undo it, and after `plan_long_rows`, because a long
/// row already fills its vectors and would not gain from the copies.
void spread_row_values(Program& program, const CostModel& costs = {});

}  // namespace serried
