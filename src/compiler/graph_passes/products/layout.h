#pragma once

#include "compiler/graph_passes/products/ordering.h"

namespace serried::algebra {

/// The axes of one multiplication or sum, in the order of its loops and of its result in memory.
struct Domain {
  /// The labels of each axis. Several are merged into one axis where that gives a product a longer
  /// run of rows, columns or terms.
  std::vector<Labels> axes{};
  int edge_axes = 0;  // how many of the first axes run over the edges
  Axes summed{};
  Labels segments{};  // if there are any, axis 0 is summed into rows, with these labels

  Labels kept_labels() const;
};

/// Lays out the step that computes `part` from one or two operands with these labels. A matrix
/// product's result follows `order`, unless that is empty.
Domain domain_of(const Term& term, const Part& part, const std::vector<Labels>& operands,
                 const Labels& order, std::span<const int64_t> hints);

std::vector<Labels> singletons(const Labels& labels);
Shape shape_of(const Term& term, const std::vector<Labels>& groups);

}  // namespace serried::algebra
