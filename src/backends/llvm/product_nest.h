#pragma once

#include "backends/llvm/product_schedule.h"
#include "backends/llvm/tile.h"

namespace serried::cpu {

/// Emits the body of a product's function, all but its return.
void emit_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                  const Machine& machine);

}  // namespace serried::cpu
