#pragma once

#include "graph/graph.h"

namespace serried {

/// Throws InternalError unless every node has the type that its meta rule gives, follows its
/// operands, and uses only sizes that an input or an earlier host call has revealed.
void verify(const Graph& graph);

}  // namespace serried
