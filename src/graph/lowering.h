#pragma once

#include <optional>
#include <vector>

#include "cost/model.h"
#include "graph/graph.h"
#include "loops/capabilities.h"
#include "loops/program.h"

namespace serried {

/// The iteration space of a stage, as a primitive requests it.
struct Nest {
  Shape extents;
  std::vector<Role> roles{};         // all parallel, if empty
  std::optional<Value> partition{};  // if set, axis 0 runs over its elements, row by row
  bool descending = false;           // whether the ordered axes run backwards
  bool splits = false;               // whether a sequential axis may be cut into blocks
  std::optional<int> outer{};        // the axis that threads share, if the primitive knows best
};

/// The interface through which a primitive turns itself into loops. The primitive says only what it
/// computes. The implementation, in compiler/lowering, decides which values are stored and which
/// axis is divided among threads.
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

  /// Starts a stage in a new kernel, and returns the index expression for each axis of `nest`.
  virtual Index open(const Nest& nest) = 0;
  /// The kernel and the stage that were opened last.
  virtual Kernel& kernel() = 0;
  virtual Stage& stage() = 0;
  /// One element of `value`: a load if the value is stored, and otherwise its inlined formula. The
  /// index has to be in range only where `guard` holds.
  virtual Expr read(Value value, const Index& index, Expr guard) = 0;
  Expr read(Value value, const Index& index) { return read(value, index, exprs().always()); }
  void store(Value value, Index index, Expr stored, std::optional<ScalarOp> combine = {}) {
    stage().stores.push_back({buffer(value), std::move(index), stored, combine});
  }
  /// Records that `position` lies in `row` of the partition, so that the open stage need not look
  /// that row up.
  virtual void note_row(Value partition, Expr position, Expr row) = 0;

  /// Adds a step other than a kernel, such as an algorithm or a host call.
  virtual void add_step(Step step) = 0;
  /// For a step with several results, of which `first` is the first: the slot for the buffer of
  /// result number `position`. The slot is empty if nothing reads that result.
  virtual std::optional<BufferId>& further_result(Value first, int position) = 0;

  /// Marks `value` as needed. Lowering is on demand, so a value that is never marked gets no code.
  virtual void need(Value value) = 0;
  /// The buffer that holds `value`. This also marks the value as needed.
  virtual BufferId buffer(Value value) = 0;
  virtual bool is_stored(Value value) const = 0;

  /// Has `base` computed in the buffer of `value`. No step that comes later may have read `base`.
  virtual void reuse_memory(Value base, Value value) = 0;
  /// Whether a later step can end the call with an error, if only for want of memory.
  virtual bool may_fail_later() const = 0;
  /// Makes the open kernel one that runs only after such an error, to restore an argument.
  virtual void defer_as_undo() = 0;

  /// The CheckId of a `kCheck` node, for a stage that runs the check or must wait for it.
  virtual CheckId check_id(Value check) = 0;
  CheckId add_failure(Failure failure) {
    program().failures.push_back(std::move(failure));
    return count_of(program().failures) - 1;
  }
};

}  // namespace serried
