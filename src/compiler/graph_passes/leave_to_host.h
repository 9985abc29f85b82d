#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Hands to `Graph::host_product` each matrix product that the host's BLAS runs faster.
///
///   before:  y = contract(f32(a), f32(b))      a and b are large matrices of bfloat16
///   after:   y = f32(host_call(a, b))
///
/// Must run after `rewrite_products`, which needs to see every product, and before `split_joint`.
/// Lists each such product in `Graph::rewrites`, with the reason.
std::unique_ptr<Graph> leave_to_host(const Graph& graph);

/// Records for `explain` why the product at the graph's current origin stays with the host.
void note_host_product(Graph& graph, std::string_view reason, const Size& multiply_adds);

}  // namespace serried
