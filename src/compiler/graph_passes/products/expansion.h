#pragma once

#include "compiler/graph_passes/products/term.h"

// Grows a term by replacing one of its factors with the operation that computes it.
namespace serried::algebra {

/// What a node is to the algebra.
enum class Operation : uint8_t {
  Opaque,
  View,  // also a negation, adding zero, and a cast that loses nothing that matters
  Gather,
  OneHot,
  Multiply,
  Add,
  Concat,
  Contract,
  Sum,
  SegmentSum,
};

Operation operation_of(Value value);

/// The operands in which a node is linear, as opposed to its indices.
Values linear_operands(Value value);

/// The term whose one factor is `value`.
Term term_of(Value value);

/// Terms that together equal another: their sum, or their concatenation along an axis.
struct Expansion {
  std::vector<Term> terms;
  std::optional<int> joined_axis{};
};

/// Expands the factor at `place`. Its operands take that place, so the factors before it stay where
/// they are. Gives nullopt if the notation cannot express the result.
std::optional<Expansion> expand(Term term, int place);

}  // namespace serried::algebra
