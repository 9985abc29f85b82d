#pragma once

#include "graph/primitive.h"

namespace serried {

// Reverse-mode differentiation, within one graph. Its own nodes only pass their first operand on,
// and `simplify` removes them.

/// A new name for `x`, to differentiate by. Other uses of `x` count as constants.
Value variable(Value x);
/// The same values, with no derivative.
Value detached(Value x);
/// `result`, with the derivative by `operands` that `pullback` gives, in place of its own.
Value with_derivative(Value result, const Values& operands, Pullback pullback);

/// `exact`, with the derivative of `formula`, which is a plainer way to the same value.
Value differentiated_as(Value formula, Value exact);

/// The value that such nodes stand for.
Value undecorated(Value x);

/// The cotangent of each variable, given those of `outputs`. The variables were made one after
/// another, in this order.
Values pull_back(const Values& outputs, const Values& cotangents, const Values& variables);

}  // namespace serried
