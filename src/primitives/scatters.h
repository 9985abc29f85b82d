#pragma once

#include "primitives/placement.h"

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

/// `rest` with `source` written to the positions of a mask, if those are what `placement` holds.
/// They do not repeat, so this needs no scatter.
std::optional<Value> written_through_mask(Value rest, Value source, const Placement& placement);

}  // namespace serried
