#pragma once

#include "compiler/graph_passes/products/ordering.h"

// Keeps an infinite factor from turning into NaN when a sum is multiplied out.
//
// As written, `inf * (2 - 1)` is an infinity, but `inf * 2 - inf * 1` is NaN. Such orders run in
// float64 on narrower factors, so a number far beyond float32's range can stand in for the
// infinity. It comes out as the right infinity when the result is rounded. It is lost only where it
// meets a zero or its own negation, and there the program as written gives NaN. `evaluate` puts it
// in.
namespace serried::algebra {

/// A tensor of the term's shape that is NaN wherever the term has a stand-in or a NaN of such a
/// factor among its products, and zero elsewhere. It seldom takes a product of its own, and then in
/// the term's `order`.
Value reach_of_stand_ins(const Term& term, const Part& order, Graph& graph);

/// `result`, but NaN wherever a stand-in has reached it and left it finite.
Value with_lost_infinities(Value result, Value reach);

}  // namespace serried::algebra
