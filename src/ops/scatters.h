#pragma once

#include "ops/placement.h"

namespace serried {

extern const Primitive kScatter;

/// A tensor of `shape` that combines, at each index, the elements of `source` placed there.
/// Where there are none, it has the identity of `op`.
Value scatter(Value source, const Placement& placement, const Shape& shape, ScalarOp op);

/// The same for the elements where `valid` holds. The others must have a safe position too, or 0.
Value scatter_where(Value valid, Value source, const Placement& placement, const Shape& shape,
                    ScalarOp op);
/// The placement of a scatter node.
Placement placement_of(Value scatter);

}  // namespace serried
