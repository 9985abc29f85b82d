#include "primitives/padding.h"

#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/views.h"

namespace serried {

Value rows_where(Value valid, Value x, Value positions) {
  const Placement placement = rows_at(x.shape(), positions);
  return gather_where(arrange(valid, axes_from(0, valid.rank()), placement.domain), x, placement,
                      true);
}

Places places_along(Value starts, Value lengths, const Size& width) {
  const Shape table = concatenated(starts.shape(), {width});
  const Value column = iota(starts.graph(), table, starts.rank());
  return {column < unsqueeze(lengths, -1), unsqueeze(starts, -1) + column};
}

Value filled_places(const Rows& rows, const Size& width) {
  return places_along(rows.starts(), rows.lengths(), width).filled;
}

Value zero_padded(Value values, const Rows& rows, const Size& width) {
  const Places places = places_along(rows.starts(), rows.lengths(), width);
  return rows_where(places.filled, values, places.positions);
}

}  // namespace serried
