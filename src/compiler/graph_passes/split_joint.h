#pragma once

#include <memory>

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

/// Cuts a joint graph where the fewest bytes have to be saved, and recomputes the rest in the
/// backward pass. The phase in each input's origin says which pass takes it.
SplitGraphs split_joint(const Graph& joint, int forward_outputs, Capabilities capabilities = {});

}  // namespace serried
