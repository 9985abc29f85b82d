#pragma once

#include "loops/interpreter.h"
#include "loops/program.h"
#include "runtime/workers.h"

namespace serried {

/// Runs an algorithm on buffers in main memory.
void run_algorithm(const Program& program, const AlgorithmCall& call,
                   std::span<const int64_t> symbols, std::span<const View> views,
                   const Workers& workers);

}  // namespace serried
