#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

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

/// What primitives lower themselves with. Each stage gets a kernel of its own; fusion comes later.
/// Values are lowered last to first, so a value knows how it is read before it picks its loops.
class Lowering {
 public:
  /// `stored` says, by id, which values with a formula are written to memory all the same.
  Lowering(const Graph& graph, std::vector<bool> stored, Capabilities capabilities,
           Program& program);

  /// The steps that `value` needs, which are none unless it was asked for.
  std::vector<Step> lower(Value value);

  Program& program() { return program_; }
  ExprPool& exprs() { return program_.exprs; }
  Capabilities capabilities() const { return capabilities_; }

  /// Asks for `value` in memory, or, if it has no contents, for its effect.
  void need(Value value) { needed_[value->id] = true; }
  BufferId buffer(Value value);
  void place(Value value, BufferId buffer) { buffers_[value->id] = buffer; }
  bool is_placed(Value value) const { return buffers_[value->id].has_value(); }
  bool is_stored(Value value) const;
  CheckId check_id(Value check);
  CheckId add_failure(Failure failure);

  /// Starts a stage, and gives the index of an iteration.
  Index open(const Nest& nest);
  Kernel& kernel() { return std::get<Kernel>(steps_.back()); }
  Stage& stage() { return kernel().stages.back(); }
  void add_step(Step step) { steps_.push_back(std::move(step)); }

  Expr read(Value value, const Index& index, Expr guard);
  Expr read(Value value, const Index& index) { return read(value, index, exprs().always()); }
  /// Says in which row of a partition a position of the open stage lies.
  void note_row(Value partition, Expr position, Expr row) {
    rows_of_[{partition->id, position}] = row;
  }
  void store(Value value, Index index, Expr stored, std::optional<ScalarOp> combine = {});

  /// For a step with several results: the buffer of a later one, if anything reads that.
  std::optional<BufferId>& further_result(Value first, int position) {
    return further_results_[{first->id, position}];
  }

 private:
  /// The axis that a kernel over `nest` shares among threads.
  std::optional<int> outer_axis(const Nest& nest) const;
  std::optional<Value> partition_to_join(const Size& extent, Role role) const;
  void open_rows(Value partition, Role outer, Role ragged, bool descending);
  Expr load(Value value, const Index& index, Expr guard);

  Program& program_;
  Capabilities capabilities_;
  std::vector<bool> stored_;
  std::vector<bool> needed_;
  std::vector<bool> lowered_;
  std::vector<std::optional<BufferId>> buffers_;
  std::map<std::pair<int, int>, std::optional<BufferId>> further_results_;
  std::map<int, CheckId> check_ids_;

  // By id, the partitions that a value has to do with.
  std::vector<Values> read_in_;                // the rows that its readers walk
  std::vector<std::optional<Value>> spreads_;  // its formula needs the row of an element
  std::vector<std::optional<Value>> follows_;  // the last one reduced on the way to it

  std::optional<Value> current_;
  std::vector<Step> steps_;
  std::optional<Value> partition_;  // of the open stage
  std::map<std::tuple<int, Index, Expr>, Expr> computed_;
  std::map<std::pair<int, Expr>, Expr> rows_of_;
};

}  // namespace serried
