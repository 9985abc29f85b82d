#pragma once

#include "primitives/span.h"

namespace serried {

/// Points in sets, such as the atoms of several molecules. Only points of one set are neighbours.
struct Cloud {
  Cloud(Value given, std::optional<Rows> given_sets);

  /// Takes a vector with an entry for each point to one for each set, and back.
  Span span() const;
  Size set_count() const { return sets ? sets->count() : 1; }

  Value points;              // [points, coordinates]
  std::optional<Rows> sets;  // without these, all points are one set
};

/// The periodic boundaries of each set.
struct Lattice {
  Value cells;        // [sets, 3, 3], with a vector in each row
  Value is_periodic;  // [sets, 3]
};

/// For each centre, a row of its neighbours.
struct Pairs {
  Rows rows;
  Value partners;                 // positions among all the other points
  std::optional<Value> shifts{};  // [pairs, 3]: how often each vector of the cell is added to them
};

/// The pairs that are less than `cutoff` apart in their first three coordinates. With `skips_self`,
/// the point at a centre's own position in `others` counts only in its periodic images.
Pairs pairs_within(const Cloud& centres, const Cloud& others, const Operand& cutoff,
                   const std::optional<Lattice>& lattice, bool skips_self);
/// Up to `count` of the nearest points for each centre, nearest first. Ties keep their order.
Pairs nearest_pairs(const Cloud& centres, const Cloud& others, const Size& count, bool skips_self);

/// The vector from the centre of each pair to its partner. It has a derivative.
Value vectors_of(const Pairs& pairs, const Cloud& centres, const Cloud& others,
                 const std::optional<Lattice>& lattice);

}  // namespace serried
