#pragma once

#include <optional>
#include <vector>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// The iterations of a stage, as a primitive asks for them.
struct Nest {
  Shape extents;
  std::vector<Role> roles{};         // all parallel, if empty
  std::optional<Value> partition{};  // axis 0 runs over its elements, row by row
  bool descending = false;           // of the ordered axes
  bool splits = false;               // a sequential axis may be cut into blocks
};

/// What a primitive may ask for while it is turned into loops. A primitive says what it computes.
/// Which values are stored, and which axis threads share, is decided behind this interface, in
/// compiler/lowering.
class Lowering {
 public:
  Lowering() = default;
  Lowering(const Lowering&) = delete;
  Lowering(Lowering&&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  Lowering& operator=(Lowering&&) = delete;
  virtual ~Lowering() = default;

  virtual Program& program() = 0;
  ExprPool& exprs() { return program().exprs; }
  virtual Capabilities capabilities() const = 0;
  virtual const CostModel& costs() const = 0;

  /// Starts a stage, in a kernel of its own, and gives the index of an iteration.
  virtual Index open(const Nest& nest) = 0;
  /// The stage that was opened last.
  virtual Stage& stage() = 0;
  /// One element of `value`: a load if it is stored, and else its formula. The index need be in
  /// range only where `guard` holds.
  virtual Expr read(Value value, const Index& index, Expr guard) = 0;
  Expr read(Value value, const Index& index) { return read(value, index, exprs().always()); }
  void store(Value value, Index index, Expr stored, std::optional<ScalarOp> combine = {}) {
    stage().stores.push_back({buffer(value), std::move(index), stored, combine});
  }
  /// Says in which row of a partition a position of the open stage lies, which spares a lookup.
  virtual void note_row(Value partition, Expr position, Expr row) = 0;

  /// Adds a step that is no kernel.
  virtual void add_step(Step step) = 0;
  /// For a step with several results: the buffer of a later one, if anything reads that.
  virtual std::optional<BufferId>& further_result(Value first, int position) = 0;

  /// Asks for `value` to be lowered, as nothing is unless it is asked for.
  virtual void need(Value value) = 0;
  /// Where `value` lies in memory. This asks for it too.
  virtual BufferId buffer(Value value) = 0;
  virtual bool is_stored(Value value) const = 0;

  /// The number of a node of `kCheck`, for a stage that must wait for it.
  virtual CheckId check_id(Value check) = 0;
  CheckId add_failure(Failure failure) {
    program().failures.push_back(std::move(failure));
    return count_of(program().failures) - 1;
  }
};

}  // namespace serried
