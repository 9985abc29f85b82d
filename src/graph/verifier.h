#pragma once

#include "graph/graph.h"

namespace serried {

/// Throws InternalError unless every node has the type that its meta rule gives, follows its
/// operands, and uses only sizes that an input, a host call or a measurement has revealed.
void verify(const Graph& graph);

}  // namespace serried
