#pragma once

#include "graph/lowering.h"
#include "primitives/contractions.h"

namespace serried {

/// A factor of a product that is a constant of mostly zeros, which are worth skipping. It varies
/// along every summed axis, and the other factor along none of its columns.
struct SparseTable {
  int side;
  Axes columns;    // its axes that are not summed
  double density;  // the share of its entries that are not zero, in the example
  double cost;     // of the product, as a share of what a register tile would take
};

std::optional<SparseTable> sparse_table_of(const Contraction& product);

/// Whether a product has so few terms, or so few that it does not skip, that computing it again is
/// cheaper than keeping it.
bool is_cheap_product(Value value);

/// Adds the step that lists the nonzeros, and gives the buffers of its results.
std::vector<BufferId> list_nonzeros(Lowering& lowering, Value value, const SparseTable& table);

/// The loads by which the open stage, whose level for each axis is indexed by `index`, finds those
/// lists.
std::vector<Expr> loads_of_lists(Lowering& lowering, Value value, const SparseTable& table,
                                 const std::vector<BufferId>& lists, const Index& index);

}  // namespace serried
