#pragma once

#include "primitives/arithmetic.h"
#include "primitives/scans.h"

namespace serried {

/// What a user asks a reduction to run over.
struct Over {
  std::optional<Axes> axes;    // none, or an empty list without `rows`, means all
  std::optional<Rows> rows{};  // of axis 0, which `axes` does not list then
};

/// The elements of a tensor that make up each result of a reduction. An operator that is written
/// with this works along dense axes and along the rows of a partition alike.
class Span {
 public:
  Span(Value x, const Over& over);

  const Axes& axes() const { return axes_; }

  /// Widens a narrow float. Each dense axis is kept, with an extent of 1.
  Value total(Value x, ScalarOp op) const;
  /// Such a total by Mul, times a `factor`, which can bring it back into range. That is a number or
  /// has the shape of the total.
  Value product(Value x, Value factor) const;
  /// In the same form, one of the elements of each total. It is arbitrary if there is none.
  Value any_element(Value x) const;
  /// Such a total, in a form that broadcasts against the elements.
  Value spread(Value total) const;
  Value finished(Value total, bool keep_axes) const;
  /// How many elements each total has.
  Operand count() const;
  /// The number of each element among those of its total.
  Value positions() const;
  /// Refuses an empty dense axis. A row may be empty.
  void require_elements() const;
  /// For a scan, which takes one axis.
  ScanAxis scan_axis() const;

  /// For each element, its `factor` times the product of the other elements of its total.
  Value product_of_others(Value x, Value factor) const;
  /// The cotangent of `x`, from that of its total.
  Value derivative(ScalarOp op, Value x, Value total, Value cotangent) const;

 private:
  Value plain_total(Value x, ScalarOp op) const;
  /// Whether its length is that of a selection, of which a single element is costly to find.
  bool runs_over_selection() const;

  Graph& graph_;
  Shape shape_;
  Axes axes_;
  std::optional<Rows> rows_;
};

/// A NaN, if there is one, is the extreme.
inline Value attains(Value x, Value extreme) { return eq(x, extreme) | ne(x, x); }

}  // namespace serried
