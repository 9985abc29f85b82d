#pragma once

#include "operators/neighbours.h"
#include "operators/triples.h"

namespace serried {

/// The cells, with zeros for each vector that is not periodic, whatever it held.
Value periodic_vectors(const Lattice& lattice);

/// A periodic search as a plain one: the centres are moved into their cell, and each image of the
/// other points that may be within the cut-off of one is listed.
///
/// All lengths are rounded to multiples of one tiny step, so that their sums are exact. A pair is
/// then as far apart from either end, and one at the very cut-off is in both rows or in neither.
struct PeriodicImages {
  Value cutoff;
  Triple centres;
  Value centre_shifts;  // [centres, 3]: how often each vector of the cell was added
  Triple originals;     // the other points, moved likewise
  Rows rows;            // for each of those, its images
  Triple positions;
  Value shifts;  // [images, 3]
};

/// `cutoff` has an entry for each set. It and the coordinates are finite, and in float64.
PeriodicImages periodic_images(const Lattice& lattice, Value cutoff, const Cloud& centres,
                               const Triple& queries, const Cloud& others, const Triple& points);

}  // namespace serried
