#pragma once

#include <Halide.h>

#include "runtime/backend.h"

namespace serried::halide {

/// Where a store goes, as an output buffer of Halide's. The expressions are of sizes alone.
struct Output {
  BufferId buffer;
  DType dtype;
  Expr first;                 // the offset where all variables are 0
  std::vector<Expr> strides;  // for each parallel level, innermost first
};

/// A routine as a pipeline. Its arguments are the scalars, the inputs, the outputs, and then, if
/// there are checks, a byte that says whether one failed.
struct Pipeline {
  Halide::Callable callable;
  std::vector<Expr> scalars;
  std::vector<std::pair<BufferId, halide_type_t>> inputs;
  std::vector<Output> outputs;
  size_t symbol_count = 0;
};

Pipeline build_pipeline(Routine& routine);

/// The schedule that the pipeline gets, for `explain`.
std::string describe_schedule(Routine& routine);

}  // namespace serried::halide
