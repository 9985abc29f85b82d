#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Makes a reduction along the padded axis of a jagged tensor one over its rows. What the padding
/// adds to each result is worked out once, so the cost follows the elements and not the width.
std::unique_ptr<Graph> skip_padding(const Graph& graph);

}  // namespace serried
