#pragma once

#include <string_view>

#include "graph/graph.h"
#include "loops/expr.h"

namespace serried {

class Lowering;

/// A kind of node. This one definition serves shape inference and every device. There are few
/// primitives, because the operators that users call are compositions of them.
struct Primitive {
  std::string_view name;

  /// Validates the operands and attributes, and infers the type. It is a reference so that no
  /// primitive can leave it out.
  Type (&meta)(const Node& node);

  /// Builds the expression for one element of the result. A primitive that has a formula can be
  /// inlined into its readers. The index is in range wherever `guard` holds.
  Expr (*formula)(Lowering& lowering, Value value, const Index& index, Expr guard) = nullptr;

  /// For a primitive without a formula: emits the steps that write the result to memory.
  void (*lower)(Lowering& lowering, Value value) = nullptr;

  /// Whether two nodes with equal operands and attributes are the same value. Two inputs of the
  /// same type are not, for example.
  bool interned = true;

  /// Whether the backward pass may recompute the value rather than load it, which must be cheap and
  /// give the same bits.
  bool recomputable = formula != nullptr;
  /// Computes the cotangent of a float operand from the cotangent of the result. The rule is built
  /// from operators, so its result can be differentiated again.
  Value (*derivative)(Value result, int operand, Value cotangent) = nullptr;
};

}  // namespace serried
