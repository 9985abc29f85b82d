#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Turns a sort of which only the first few of each row are wanted into a stage. It can then fuse
/// with the work that makes the rows and with the gather of the values, so that a matrix of
/// distances or of scores is never written.
///
///   before:  y = algorithm(reshape(x, [rows, 1024]), sort_ascending, shape=[rows, 16])
///   after:   y = reshape(top(x, count=16), [rows, 16])
///
/// Has no preconditions.
std::unique_ptr<Graph> select_in_stages(const Graph& graph);

}  // namespace serried
