#pragma once

#include "api/tracing/trace.h"

namespace serried {

/// Adds a call of `kernel` to a trace. Its results are checked against `types`, in which the
/// symbols from `first_unknown` on are for the kernel to reveal. It runs only if something needs
/// it.
Values call_kernel(Trace& trace, const Function& kernel, const Arrays& arguments,
                   const std::vector<Type>& types, SymbolId first_unknown);

}  // namespace serried
