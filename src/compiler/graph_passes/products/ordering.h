#pragma once

#include <cmath>

#include "compiler/graph_passes/products/term.h"

// Finds the cheapest order in which to multiply the factors of a term.
namespace serried::algebra {

/// A part of a term's product. The links together count as one factor more, which is 1 for each
/// edge. Where that is multiplied in decides where the edges may be summed.
struct Part {
  LabelSet labels = 0;
  double cost = 0;  // of this part and all that it is made from

  std::optional<int> factor{};   // set for a single factor, other than the links
  std::vector<Part> operands{};  // two, or none for a single factor
  bool is_on_edges = false;      // whether it is computed with a loop over the edges
  /// The targets into whose rows the edges are summed.
  LabelSet segments = 0;
  /// Set if the edges are grouped by this target, so that each group multiplies one matrix, which
  /// is the second operand.
  std::optional<Label> group{};

  bool is_links() const { return operands.empty() && !factor; }
};

/// Whether a sum may be taken before a multiplication that the program does first.
enum class Sums : uint8_t { Last, Early };

/// Gives nullopt if no order computes the term. `hints` are the example values of the symbols.
std::optional<Part> best_order(const Term& term, Sums sums, std::span<const int64_t> hints);

}  // namespace serried::algebra
