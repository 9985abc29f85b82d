#pragma once

#include "ops/arithmetic.h"
#include "ops/scans.h"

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
  Course course() const;

  /// One of so many `parts` of `x`, if that spares a pass over main memory.
  std::optional<Value> sample(Value x, int parts) const;

  Value product_of_others(Value x) const;
  /// The cotangent of `x`, from that of its total.
  Value derivative(ScalarOp op, Value x, Value total, Value cotangent) const;

 private:
  Graph& graph_;
  Shape shape_;
  Axes axes_;
  std::optional<Rows> rows_;
};

/// A NaN, if there is one, is the extreme.
inline Value attains(Value x, Value extreme) { return eq(x, extreme) | ne(x, x); }

}  // namespace serried
