#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// The two passes of a training step.
struct SplitGraphs {
  /// Returns the forward outputs, then the saved values. Its output sizes are `saved_symbols`.
  std::unique_ptr<Graph> forward;
  /// Takes the saved symbols, then the saved values, and then the inputs of the backward pass.
  std::unique_ptr<Graph> backward;
  std::vector<SymbolId> saved_symbols;
  Values saved;  // values of the forward graph
  /// The number of private values, which come last in `saved`. They are integers and masks that the
  /// backward pass uses without checking, so the host must not let anyone change them. The other
  /// saved values may come back with any contents.
  int private_count = 0;
};

/// Splits the joint graph of a training step into a forward and a backward graph, such that the
/// fewest bytes have to be saved between them. The backward pass recomputes the rest, which in a
/// fused loop is usually cheaper than a load.
///
///   before:  m = exp(gather(x, i));  y = reduce_add(m);  dx = scatter_add(dy * m, i)
///   after:   forward  y = reduce_add(exp(gather(x, i))), which saves x and i
///            backward dx = scatter_add(dy * exp(gather(x, i)), i)
///
/// The first `forward_outputs` outputs must be those of the forward pass, and the phase in each
/// input's origin must say which pass takes that input. A recomputed value equals the original to
/// the bit. The backward pass never computes an address from a value that the host could have
/// changed, unless it checks that value again.
SplitGraphs split_joint(const Graph& joint, int forward_outputs, Capabilities capabilities = {},
                        const CostModel& costs = {});

}  // namespace serried
