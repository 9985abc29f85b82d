#pragma once

#include "compiler/graph_passes/products/ordering.h"

namespace serried::algebra {

/// Computes a term in an order that has already been chosen.
using Evaluate = std::function<Value(const Term&)>;

/// An order that multiplies for each row of a table gains only while the table has fewer rows than
/// there are edges. Where a later call may have more, this lets each call decide:
///
///   picked = rows <= edges ? all rows : the row of each edge
///   place  = rows <= edges ? index    : the number of each edge
///   (table @ w)[index]  becomes  (table[picked] @ w)[place]
///
/// So one program multiplies for min(rows, edges) rows. `looped` are the counts of rows into which
/// the program sums anyway. For a narrow product on those, the most that a call can lose is less
/// than what the extra gathers would cost every other call, and so the choice is not left open.
Value on_fewer_rows(const Term& term, const Part& whole, const std::set<Size>& looped,
                    const Evaluate& evaluate);

}  // namespace serried::algebra
