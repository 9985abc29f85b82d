#pragma once

#include <string_view>

#include "graph/graph.h"
#include "loops/expr.h"

namespace serried {

class Lowering;

/// A kind of node, defined in one place for every device and for shapes alone. There are few:
/// the operators that users call are compositions of them.
struct Primitive {
  std::string_view name;

  /// Checks the operands and attributes, and gives the type. A reference, so it cannot be left out.
  Type (&meta)(const Node& node);

  /// One element of the result, for those that can be computed where they are used. The index is
  /// in range wherever `guard` holds.
  Expr (*formula)(Lowering& lowering, Value value, const Index& index, Expr guard) = nullptr;

  /// The steps that write the result to memory, for the others.
  void (*lower)(Lowering& lowering, Value value) = nullptr;

  /// Whether two nodes that look alike are the same value.
  bool interned = true;

  /// Whether the backward pass may compute it again, for little work and to the same bits.
  bool recomputable = formula != nullptr;
  /// The cotangent of a float operand, from that of the result. It is made of operators, and so has
  /// a derivative in turn.
  Value (*derivative)(Value result, int operand, Value cotangent) = nullptr;
};

}  // namespace serried
