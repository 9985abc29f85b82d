#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// Decides which changes to a part of a tensor write only that part. Each of those becomes one
/// `update` of the whole tensor, however it was spelled. Every other becomes or stays a formula for
/// each element, which can fuse, and which threads can share.
///
///   before:  y = embed(x, v, start=3);     write_back(x, y)
///   after:   y = update(x, v, iota + 3);   write_back(x, y)
///
/// Must run first, as the other passes see through formulas but not through updates.
std::unique_ptr<Graph> choose_updates(const Graph& graph, Capabilities capabilities = {},
                                      const CostModel& costs = {});

}  // namespace serried
