#pragma once

#include <Halide.h>

#include "runtime/backend.h"

namespace serried::halide {

/// The destination of a store, as a Halide output buffer. Its expressions depend only on sizes.
struct Output {
  BufferId buffer;
  DType dtype;
  Expr first;                 // the offset where all variables are 0
  std::vector<Expr> strides;  // for each parallel level, innermost first
};

/// A routine compiled by Halide. Its arguments are the scalars, the inputs, the outputs, and then,
/// if there are checks, a byte that is set if one fails.
struct Pipeline {
  Halide::Callable callable;
  std::vector<Expr> scalars;
  std::vector<std::pair<BufferId, halide_type_t>> inputs;
  std::vector<Output> outputs;
  size_t symbol_count = 0;
};

Pipeline build_pipeline(Routine& routine);

/// The schedules that the pipeline gets, for `explain`.
std::string describe_schedule(Routine& routine);

}  // namespace serried::halide
