#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Takes apart the wide rows into which a program packs features of several shapes, as equivariant
/// networks do. Each piece then keeps its own axes, and no row is joined only to be cut again.
///
///   slice(gather(x)), reshape(gather(x))   become   gather(slice(x)), gather(reshape(x))
///   slice(concat(a, b))                    becomes  a, or a slice of it
///   embed(0, a) + embed(0, b)              becomes  concat(a + 0, b + 0)
///   segment_reduce(concat(a, b))           becomes  concat(segment_reduce(a), segment_reduce(b))
///   segment_reduce(slice(a @ b))           becomes  segment_reduce(a @ slice(b))
///
/// The axes that a reshape merged for a small product, or for a segment reduction, are separated
/// again. No result changes, other than by the order of a sum.
///
/// Must run after `find_partitions`, which makes the segment reductions.
std::unique_ptr<Graph> dissolve_views(const Graph& graph);

}  // namespace serried
