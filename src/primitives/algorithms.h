#pragma once

#include "graph/graph.h"
#include "loops/program.h"

namespace serried {

class Lowering;

// Primitives for steps that are not generated loops: algorithms of the runtime, such as sorts, and
// measurements, which turn a computed integer into a size.

extern const Primitive kAlgorithm;
extern const Primitive kFurtherResult;
extern const Primitive kMeasure;

/// Calls an algorithm of the runtime. It has one i64 result for each of `shapes`.
Values call_algorithm(Algorithm algorithm, const Values& operands,
                      const std::vector<Shape>& shapes);

/// The step that computes `value` from its operands by an algorithm. It has one result so far.
AlgorithmCall step_for(Lowering& lowering, Algorithm algorithm, Value value);

/// A node has only one result, so the other results of an algorithm are nodes of their own. This is
/// result number `position` of the step whose result 0 is `first`.
Value further_result(Value first, int position, const Shape& shape);

/// Binds a symbol to a run-time integer of rank 0, and returns that symbol. `guess` is its example
/// value for heuristics. If `most` is given, the caller promises a value from 0 to `most`.
Size measured(Value integer, double guess, const std::optional<Size>& most = std::nullopt);

}  // namespace serried
