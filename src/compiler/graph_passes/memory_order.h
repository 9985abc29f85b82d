#pragma once

#include <vector>

#include "graph/graph.h"

namespace serried {

/// For each tensor of a graph, the order of axes in which computing it would read memory in order.
/// That starts from the examples of the host's tensors, and passes through views and operators as
/// strides do in PyTorch.
class MemoryOrder {
 public:
  explicit MemoryOrder(const Graph& graph);

  /// The axes from the slowest to the fastest. One along which no memory is read keeps its place.
  Axes order_of(Value value) const;
  /// Whether the fastest axis is not the last of those along which memory is read.
  bool is_transposed(Value value) const;
  /// Whether the wide rows that a gather picks are columns in memory, and so many that its table
  /// should be transposed first.
  bool picks_many_columns(Value gather) const;

 private:
  using Strides = std::vector<double>;  // in the example; 0 where no memory is read

  Strides strides_of(Value value) const;
  Strides of_largest(const Values& operands) const;
  Strides of_concat(Value concat) const;
  Strides of_reshape(Value reshape) const;
  Strides of_gather(Value gather) const;
  Strides of_scatter(Value scatter) const;

  const Graph& graph_;
  std::vector<Strides> strides_;  // by node id
};

}  // namespace serried
