#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Turns a reduction along the padded axis of a jagged tensor into one over its rows, so that the
/// cost follows the elements and not the width. What the padding adds is computed once for each
/// row.
///
///   before:  y = reduce_add(exp(padded(x, rows, width)), axis 1)
///   after:   y = segment_reduce_add(exp(x), rows) + (width - lengths) * exp(0)
///
/// Needs the padded form as `zero_padded` builds it. Elements beyond the width stay cut off.
/// Products are left alone, and so are rows that are mostly cut off.
std::unique_ptr<Graph> skip_padding(const Graph& graph);

}  // namespace serried
