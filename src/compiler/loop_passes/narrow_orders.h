#pragma once

#include "loops/program.h"

namespace serried {

/// Lets the order of a partition be held in 32 bits in each call where it fits, which halves the
/// bytes that sorting writes and that row loops read.
///
///   before:  b1, b2 = group_by(b0)        b2 is held as i64
///   after:   b1, b2 = group_by(b0)        b2 is marked `is_order`; a load still gives i64
///
/// Must run when the steps are final. An order that the host or another algorithm reads stays i64.
void narrow_orders(Program& program);

}  // namespace serried
