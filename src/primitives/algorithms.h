#pragma once

#include "graph/graph.h"
#include "loops/program.h"

namespace serried {

// Nodes for what is not computed by loops of Serried's making.

extern const Primitive kAlgorithm;
extern const Primitive kFurtherResult;
extern const Primitive kMeasure;

/// The results of an algorithm, which are of i64 and have these shapes.
Values call_algorithm(Algorithm algorithm, const Values& operands,
                      const std::vector<Shape>& shapes);

/// A later result of the step that `first` lowers to.
Value further_result(Value first, int position, const Shape& shape);

/// An integer of rank 0 as a size. If `most` is given, it lies between 0 and that.
Size measured(Value integer, double guess, const std::optional<Size>& most = std::nullopt);

}  // namespace serried
