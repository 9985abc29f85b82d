#pragma once

#include <vector>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// For each node id, whether the value is computed once and stored, rather than inlined into each
/// reader. A value without a formula is always stored. Storing is cheaper than it sounds, because
/// fusion later keeps most stored values in a block's scratch or in registers.
std::vector<bool> choose_stored(const Graph& graph, Capabilities capabilities,
                                const CostModel& costs);

}  // namespace serried
