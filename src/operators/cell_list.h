#pragma once

#include <functional>

#include "operators/neighbours.h"
#include "operators/triples.h"

namespace serried {

/// The bins of each set. A column is as wide as the cut-off, and is cut into thin layers.
///
/// A set has only a few bins for each point, however far apart those lie. If that is too few for
/// its box, the columns repeat and the layers fold back, so that distant points share their bins.
struct Grid {
  Cloud cloud;
  Size bin_count;
  // For each set:
  Value width;  // of a column
  Triple corner;
  Triple counts;  // of the columns along x and y, and of the layers
  Value first_bin;
};

/// `cutoff` has an entry for each set. It and the coordinates are finite, and in float64.
Grid grid_around(const Cloud& cloud, const Triple& points, Value cutoff);

/// For each centre, some runs of successive slots of a cell list. These are its candidates.
class Runs {
 public:
  /// Both have a row for each centre, with an entry for each column that it looks at.
  Runs(Value firsts, Value lengths);

  /// The slot of each candidate.
  Value slots() const;
  /// Gives each candidate the value of its centre.
  Value spread(Value per_centre) const;
  /// For each centre, a row of the slots of its candidates for which `mask` holds.
  std::pair<Rows, Value> selected(Value mask, double guess) const;

 private:
  Shape shape_;
  Rows candidates_;
  Value to_slot_;  // for each run, the slot of a candidate less its number
};

/// Points in the order of their bins. A point's place in that order is its slot.
class CellList {
 public:
  /// `spread` takes a vector for the points of the grid's cloud to one for `points`.
  CellList(const Grid& grid, const Triple& points, const std::function<Value(Value)>& spread);

  Value sorted(Value per_point) const;
  /// The runs hold every point within the cut-off of their centre, and none twice.
  Runs runs_near(const Cloud& centres, const Triple& points) const;

 private:
  Grid grid_;
  Rows bins_;
};

}  // namespace serried
