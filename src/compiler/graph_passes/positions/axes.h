#pragma once

#include <optional>

#include "graph/graph.h"

// The "position axes" of a value are those that a mask runs along, such as the batch and the time
// of padded text. They are listed from the slowest in the mask to the fastest, and none has an
// extent of 1. These functions follow them through one node.
namespace serried::positions {

/// Whether the elements of `node` at each position need only that position of its operands, or an
/// operand that is the same for all positions.
bool works_by_position(Value node, const Axes& axes);

/// Whether `node` adds up its operands along all of `axes`, which are those of the operands.
bool sums_positions(Value node, const Axes& axes);

/// The position axes of an operand of a node that works by position. An operand that does not vary
/// along all of them, such as a weight or a table, has none.
std::optional<Axes> axes_of_operand(Value node, int operand, const Axes& axes);

/// The position axes of `node`, given those of its first operand, if it works by position.
std::optional<Axes> axes_of_result(Value node, const Axes& axes);

}  // namespace serried::positions
