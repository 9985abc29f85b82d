#pragma once

#include "backends/llvm/control_flow.h"
#include "backends/llvm/product_schedule.h"

namespace serried::cpu {

/// Emits a product that skips the zeros of its column factor. Those are found each time the code
/// runs, and if they are too few, what `dense` emits runs instead.
void emit_sparse_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                         const Machine& machine, Body dense);

}  // namespace serried::cpu
