#pragma once

#include "graph/graph.h"

namespace serried {

/// Throws InternalError unless every node has the type that its meta rule infers, comes after its
/// operands, and uses only symbols that an input, a host call or a measurement has already bound.
void verify(const Graph& graph);

}  // namespace serried
