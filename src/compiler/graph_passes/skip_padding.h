#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Turns a reduction along the padded axis of a jagged tensor into a reduction over its rows, so
/// that the cost is proportional to the real elements rather than to the padded size. The
/// contribution of the padding is computed once for each row.
///
///   before:  y = reduce_add(exp(padded(x, rows, width)), axis 1)
///   after:   y = segment_reduce_add(exp(x), rows) + (width - lengths) * exp(0)
///
/// Recognises only the padded form that `zero_padded` builds. Elements beyond the width are still
/// left out. Products and log-sum-exp are not rewritten, nor is a padded tensor that is expected to
/// be smaller than its source because its rows are truncated. Must run before `find_partitions`, so
/// that the new reductions share their rows with others.
std::unique_ptr<Graph> skip_padding(const Graph& graph);

}  // namespace serried
