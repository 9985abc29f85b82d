#pragma once

#include "primitives/placement.h"

namespace serried {

extern const Primitive kGather;

/// Reads `x` through a placement.
Value gather(Value x, const Placement& placement);

/// Like `gather` where `valid` holds. Elsewhere the result is zero, and the positions may be out of
/// range. `distinct` promises that no element of `x` is read twice, which only guides
/// optimisations, such as whether `x` is stored.
Value gather_where(Value valid, Value x, const Placement& placement, bool distinct = false);

/// The placement that takes the rows `positions` of a tensor of `shape`, without a check.
Placement rows_at(const Shape& shape, Value positions);
inline Value taken(Value x, Value positions) { return gather(x, rows_at(x.shape(), positions)); }

/// Maps `index` in the domain of the gather or scatter node `value` to an index of the tensor that
/// it reads or writes. The last operands of such a node are its positions.
Index placed_index(Lowering& lowering, Value value, const Index& index, Expr guard);

/// Whether `x` is a gather of whole rows of its table, by a vector of positions.
bool gathers_rows(Value x);

}  // namespace serried
