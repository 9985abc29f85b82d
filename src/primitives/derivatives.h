#pragma once

#include "graph/primitive.h"

namespace serried {

// Reverse-mode differentiation within one graph. The nodes that these functions add are identities
// on their first operand. They only steer `pull_back`, and `simplify` removes them.

/// Returns `x` as a new variable to differentiate with respect to. Other uses of `x` count as
/// constants.
Value variable(Value x);
/// Returns `x` with no derivative, like `Tensor.detach` in PyTorch.
Value detached(Value x);
/// Returns `result` with a custom derivative: `pullback` gives the cotangent of each of `operands`,
/// and the nodes that computed `result` are not differentiated.
Value with_derivative(Value result, const Values& operands, Pullback pullback);

/// Returns the value of `exact` with the derivative of `formula`, which is a simpler,
/// differentiable way to compute the same value.
Value differentiated_as(Value formula, Value exact);

/// Strips the `variable`, `detached` and `with_derivative` nodes around `x`.
Value undecorated(Value x);

/// Computes the cotangent of each variable from the cotangents of `outputs`. The variables must
/// have been created one after another, in the order given.
Values pull_back(const Values& outputs, const Values& cotangents, const Values& variables);

}  // namespace serried
