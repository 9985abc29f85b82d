#pragma once

#include "api/tracing/trace.h"

namespace serried {

/// Adds a call of a custom `kernel` to a trace. Its results are checked against `types` at run
/// time. The symbols in `types` from `first_unknown` on depend on data, and take their values from
/// the shapes of the results. A kernel with no such symbols runs only if its results are used.
Values call_kernel(Trace& trace, const Function& kernel, const Arrays& arguments,
                   const std::vector<Type>& types, SymbolId first_unknown);

}  // namespace serried
