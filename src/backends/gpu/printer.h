#pragma once

#include "backends/gpu/schedule.h"
#include "backends/gpu/source.h"

namespace serried::gpu {

/// The kernel of a routine's stage, for all its phases. After the routine's buffers come `partials`
/// if it has iterations, and `failed` if it has checks. Its numbers are those of `numbers_for`.
Source print_stage(const Stage& stage, int most_threads);

std::vector<int64_t> numbers_for(const Plan& plan, const Launch& launch, Rows rows,
                                 const std::vector<int64_t>& symbols);

}  // namespace serried::gpu
