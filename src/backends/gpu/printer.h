#pragma once

#include "backends/gpu/schedule.h"
#include "backends/gpu/source.h"

namespace serried::gpu {

/// Prints one kernel that serves all phases of a routine's stage. Its buffers are the routine's,
/// then `partials` if the stage has iterations or seeks rows, and then `failed` if it has checks.
/// Its scalar arguments come from `numbers_for`.
Source print_stage(const Stage& stage, int threads);

std::vector<int64_t> numbers_for(const Plan& plan, const Launch& launch, Rows rows,
                                 const std::vector<int64_t>& symbols);

}  // namespace serried::gpu
