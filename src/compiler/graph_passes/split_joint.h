#pragma once

#include <memory>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"

namespace serried {

/// The two passes of a training step.
struct SplitGraphs {
  /// Returns its own outputs, then the saved values; its output sizes are `saved_symbols`.
  std::unique_ptr<Graph> forward;
  /// Takes the saved symbols, the saved values, and then its own inputs.
  std::unique_ptr<Graph> backward;
  std::vector<SymbolId> saved_symbols;
  Values saved;  // of the forward graph
  /// The last so many of `saved` are integers and masks that the backward pass trusts, so the host
  /// must let nobody change them. The others may come back with any values.
  int private_count = 0;
};

/// Cuts the joint graph of a training step where the fewest bytes have to be saved. The backward
/// pass computes the rest again, which in a fused loop is usually cheaper than a load.
///
///   before:  m = exp(gather(x, i));  y = reduce_add(m);  dx = scatter_add(dy * m, i)
///   after:   forward  y = reduce_add(exp(gather(x, i))), which saves x and i
///            backward dx = scatter_add(dy * exp(gather(x, i)), i)
///
/// Needs the first `forward_outputs` outputs to be those of the forward pass, and the phase in each
/// input's origin to say which pass takes it. A recomputed value equals the first to the bit. No
/// address in the backward pass rests, unchecked, on a value that the host could have changed.
SplitGraphs split_joint(const Graph& joint, int forward_outputs, Capabilities capabilities = {},
                        const CostModel& costs = {});

}  // namespace serried
