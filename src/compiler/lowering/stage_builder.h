#pragma once

#include <map>
#include <tuple>

#include "compiler/lowering/row_loops.h"
#include "graph/lowering.h"

namespace serried {

/// Builds the loops for each stored value. It chooses the axis that is divided among threads, and
/// the partition, if any, in whose row loop the value is computed. Values are lowered last to
/// first, so that each value's loops can be chosen to match those of its readers, and fuse with
/// them.
class StageBuilder final : public Lowering {
 public:
  /// `stored` says, by node id, which values are written to memory even though they have a formula.
  /// `order` lists the live values as their steps will run.
  StageBuilder(const Graph& graph, const Values& order, std::vector<bool> stored,
               Capabilities capabilities, const CostModel& costs, Program& program);

  /// The steps that compute `value`. There are none unless the value was marked as needed.
  std::vector<Step> lower(Value value);
  void place(Value value, BufferId buffer) { buffers_[value->id] = buffer; }
  bool is_placed(Value value) const { return buffers_[value->id].has_value(); }
  BufferId placed(Value value) const { return buffers_[value->id].value(); }
  bool is_in_argument(Value value) const {
    return is_placed(value) && program_.buffers[placed(value)].storage == Storage::Updated;
  }
  std::vector<Step>& undo_steps() { return undo_steps_; }

  Program& program() override { return program_; }
  Capabilities capabilities() const override { return capabilities_; }
  const CostModel& costs() const override { return costs_; }
  Index open(const Nest& nest) override;
  Kernel& kernel() override { return std::get<Kernel>(steps_.back()); }
  Stage& stage() override { return kernel().stages.back(); }
  Expr read(Value value, const Index& index, Expr guard) override;
  void note_row(Value partition, Expr position, Expr row) override {
    rows_of_[{partition->id, position}] = row;
  }
  void add_step(Step step) override { steps_.push_back(std::move(step)); }
  std::optional<BufferId>& further_result(Value first, int position) override {
    return further_results_[{first->id, position}];
  }
  void need(Value value) override { needed_[value->id] = true; }
  BufferId buffer(Value value) override;
  bool is_stored(Value value) const override;
  void reuse_memory(Value base, Value value) override;
  bool may_fail_later() const override { return may_fail_later_; }
  void defer_as_undo() override;
  CheckId check_id(Value check) override;

 private:
  bool precedes(Value a, Value b) const { return places_[a->id] < places_[b->id]; }
  /// The axis of `nest` that becomes the kernel's outer axis and is divided among threads, or
  /// nullopt if the kernel should be a single block.
  std::optional<int> outer_axis(const Nest& nest) const;
  std::optional<Value> partition_to_join(const Size& extent, Role role) const;
  void open_rows(Value partition, Role outer, Role ragged, bool descending);
  void emit(Value value);
  /// A partition, or none for a value of the rows, and the wave in which the loop runs.
  using RowLoop = std::pair<std::optional<Value>, int>;
  BufferId copy_for_loop(Value value, const RowLoop& loop);
  Expr load(Value value, const Index& index, Expr guard);

  Program& program_;
  Capabilities capabilities_;
  const CostModel& costs_;
  std::vector<bool> stored_;
  RowLoops loops_;
  /// For each repeated value, the loops of its copies, with their buffers.
  std::map<int, std::vector<std::pair<RowLoop, BufferId>>> copies_;
  std::optional<RowLoop> loop_of_copy_;  // set while a copy is lowered
  std::vector<bool> needed_;
  std::vector<int> places_;  // in the order of the steps
  std::vector<std::optional<BufferId>> buffers_;
  std::map<std::pair<int, int>, std::optional<BufferId>> further_results_;
  std::map<int, CheckId> check_ids_;

  // The next three are indexed by node id, and guide `partition_to_join`.
  //
  // The partitions whose row loops load the value element by element.
  std::vector<Values> read_in_;
  // The partition whose row ids the value's formula uses. Inside its row loop they cost nothing.
  std::vector<std::optional<Value>> row_ids_used_;
  // The partition of the latest segment reduction or scan that the value depends on.
  std::vector<std::optional<Value>> last_row_loop_;

  std::optional<Value> current_;
  std::vector<Step> steps_;
  std::vector<Step> undo_steps_;
  bool may_fail_later_ = false;
  std::optional<Value> partition_;  // of the open stage
  // Caches for the open stage: the inlined formulas by node id, index and guard, and the rows from
  // `note_row` by partition and position.
  std::map<std::tuple<int, Index, Expr>, Expr> computed_;
  std::map<std::pair<int, Expr>, Expr> rows_of_;
};

}  // namespace serried
