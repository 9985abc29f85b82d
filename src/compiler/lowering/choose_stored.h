#pragma once

#include <vector>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// By id, whether a value is computed once and stored, rather than wherever it is read. One without
/// a formula always is. Fusion later keeps most stored values in a block's scratch or in registers.
std::vector<bool> choose_stored(const Graph& graph, Capabilities capabilities,
                                const CostModel& costs);

}  // namespace serried
