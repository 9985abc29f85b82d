#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Computes each region of products, gathers, sums and concatenations in its cheapest order.
///
///   before:  y = segment_reduce_add(contract(silu(contract(concat(x[i], x[j]), v)), w), rows)
///   after:   h = silu(contract(x, v1)[i] + contract(x, v2)[j])
///            y = contract(segment_reduce_add(h, rows), w)
///
/// The region becomes a sum of terms (`products/term.h`), and a search picks the order of each. A
/// multiplication that is summed becomes a contraction if a register tile suits it.
///
/// Moving a product across a gather, grouping it or splitting a concatenation keeps every product
/// of two numbers as it was. Any other order runs in float64, so that neither a large offset nor
/// the range of float32 can hurt it, and is chosen only if it is cheaper even so. A program in
/// float64 has no wider dtype, and so gets no such order.
///
/// Needs partitions to be found, and the joint graph not yet cut. Keeps every check, and lists what
/// it did in `Graph::rewrites`.
std::unique_ptr<Graph> rewrite_products(const Graph& graph);

}  // namespace serried
