#pragma once

#include "backends/llvm/control_flow.h"
#include "backends/llvm/product_schedule.h"

namespace serried::cpu {

/// Emits a product that multiplies only the listed nonzeros of its column factor.
void emit_sparse_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                         const Machine& machine);

}  // namespace serried::cpu
