#pragma once

#include <optional>

#include "graph/primitive.h"

namespace serried {

extern const Primitive kBounds;
extern const Primitive kCovered;
extern const Primitive kGroupBy;

extern const Primitive kInRow;
extern const Primitive kPartition;
extern const Primitive kRowIds;

/// A partition of elements into rows. Its bounds are a checked, private copy, so no later change to
/// the user's offsets can lead a kernel astray.
class Rows {
 public:
  explicit Rows(Value partition) : value_(partition) {}

  /// The lengths must add up to `elements` if the rows are to cover them, and else to no more.
  static Rows from_lengths(Value lengths, const Size& elements, bool covers);
  /// `after` are checks that speak first.
  static Rows from_offsets(Value offsets, const Size& elements, const Values& after = {});
  /// Offsets that may start anywhere, and span exactly `elements`. They are checked if they are
  /// used.
  static Rows spanning(Value offsets, const Size& elements);
  /// The rows that a node of `kBounds` delimits.
  static Rows within(Value bounds);
  /// Row r holds the elements whose key is r, in their order. Keys are safe positions.
  static Rows grouped_by(Value keys, const Size& count);

  Value value() const { return value_; }
  const Size& count() const { return value_.extent(0); }
  const Size& elements() const { return value_.extent(1); }
  bool covers() const { return value_->get(attr::kCovers); }
  Value bounds() const { return value_.operand(0); }
  std::optional<Value> order() const;

  /// Requires that axis 0 of `x` lists the elements.
  void require_over(Value x) const;
  /// From 0 to the end of the last row.
  Value offsets() const;
  /// The same but for a shift, as they were given, if they were: so at no cost, but not checked.
  Value given_offsets() const;
  Value starts() const;
  Value lengths() const;
  /// Where the last row ends.
  Value end() const;
  /// The row of each element: -1 before the first row, and `count` after the last.
  Value row_ids() const;
  bool is_row_of_each_element(Value value) const;
  /// The same positions, known to lie in these rows wherever they are used. So no reader has to
  /// look their rows up.
  Value known_in(Value rows, Value positions) const;
  /// Whether each element is in a row.
  Value covered() const;

 private:
  Value value_;
};

}  // namespace serried
