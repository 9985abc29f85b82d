#pragma once

#include <span>

#include "cost/machine.h"
#include "loops/expr.h"

namespace serried {

// A cost is a time, counted in vector instructions for each vector of values. A width is a number
// of values, such as the features of an edge.

/// With more terms than this in one accumulator, the rounding errors of a sum grow too large. A
/// back end then adds in two levels, or in a wider dtype.
constexpr int64_t kLongSum = 1024;

/// Of computing these expressions once. Shared parts count once, and arithmetic on loop variables
/// is free.
int cost_of(std::span<const Expr> roots);

/// So little that idle lanes hardly matter.
bool is_light(double cost);
/// As much as `exp` or more, so that time goes to arithmetic rather than to memory.
bool is_heavy(double cost);
/// Too few to fill even the smallest vector.
bool is_narrow(double width);
/// A cache line of float32 or more, so that skipping them spares a fetch.
bool is_wide(double width);

/// Says what pays on a machine. Whether a change is legal is for each pass to decide; whether it is
/// worth making is asked here. The answers rest on example sizes, and so may change speed and the
/// order of a sum, but nothing else.
class CostModel {
 public:
  CostModel() = default;
  explicit CostModel(const Machine& machine) : machine_(machine) {}

  const Machine& machine() const { return machine_; }

  // The graph.

  /// Whether to sort an index, rather than scatter `width` values for each of its entries.
  bool pays_to_sort(double width) const;
  /// Whether to work on all elements under a mask, rather than compact them. For each element, so
  /// many values are `computed`, and so many `touched` in memory in either case.
  bool pays_to_lift(double computed, double touched) const;
  /// Of a value that the backward pass gets from the forward pass, in bytes moved.
  double cost_to_save(double bytes, double transfers) const;

  // Lowering.

  /// Whether to store a value of so many `elements`, rather than compute `uses` of them anew.
  bool pays_to_store(double cost, double elements, double uses) const;
  /// Whether a reduction has too few results to share among threads, so that its terms must be.
  bool pays_to_split_terms(double results) const;
  /// Whether each block of a scatter should update a copy of its own of the `bins`.
  bool pays_to_copy_bins(double updates, double bins) const;
  /// Whether any block, however small, can afford such a copy.
  bool are_few_bins(const Shape& bins) const;
  /// Otherwise, the updates that a block must have.
  Size least_updates(const Shape& bins) const;
  /// Whether an axis has enough entries to share among threads.
  bool is_long_axis(double extent) const;
  /// Whether it has so many that they should be shared even if an outer axis could be.
  bool is_huge_axis(double extent) const;

  // Loops.

  /// Whether threads should share the merging of partial results.
  bool pays_to_share_merge(double results) const;
  /// Whether to gather `width` values for each element ahead of a row loop, into scratch.
  bool pays_to_hoist(double width) const;
  /// Whether to copy so many values of each row to its elements, for a stage of that `cost`.
  bool pays_to_spread(double cost, int copies, double row_length) const;
  /// The size from which a result should bypass the caches.
  int64_t least_streamed_bytes(bool is_read_soon) const;

 private:
  Machine machine_;
};

}  // namespace serried
