#pragma once

#include "cost/model.h"
#include "loops/program.h"

namespace serried {

/// Copies what a costly stage over short rows needs of each row to scratch, once for each element.
/// The stage then no longer tells rows apart, and can run across them in full vectors.
///
///   before:  for row, for pos:  b3[pos] = costly(b1:f32[pos], b2:f32[row])
///   after:   for row, for pos:  b4[pos] = b2:f32[row]
///            for row, for pos:  b3[pos] = costly(b1:f32[pos], b4:f32[pos])
///
/// Needs to run after `merge_stages`, which would undo it, and after `plan_long_rows`, as a long
/// row has no use for the copies.
void spread_row_values(Program& program, const CostModel& costs = {});

}  // namespace serried
