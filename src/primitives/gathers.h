#pragma once

#include "primitives/placement.h"

namespace serried {

extern const Primitive kGather;

/// Reads `x` through a placement.
Value gather(Value x, const Placement& placement);

/// The same where `valid` holds, and zero elsewhere, where positions may be out of range.
/// `distinct` promises that no element is read twice, which only guides what is stored.
Value gather_where(Value valid, Value x, const Placement& placement, bool distinct = false);

/// The placement that takes the rows `positions` of a tensor of `shape`, without a check.
Placement rows_at(const Shape& shape, Value positions);

/// The index of the tensor at `index` of the domain, for a gather or scatter node, whose last
/// operands are its positions.
Index placed_index(Lowering& lowering, Value value, const Index& index, Expr guard);

}  // namespace serried
