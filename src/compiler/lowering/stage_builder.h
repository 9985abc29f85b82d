#pragma once

#include <map>
#include <tuple>

#include "graph/lowering.h"

namespace serried {

/// Gives each stored value its loops: the axis that threads share, and the partition in whose rows
/// it is computed. Values are lowered last to first, so that it is known how each one is read.
class StageBuilder final : public Lowering {
 public:
  /// `stored` says, by id, which values with a formula are written to memory all the same.
  StageBuilder(const Graph& graph, std::vector<bool> stored, Capabilities capabilities,
               const CostModel& costs, Program& program);

  /// The steps that `value` needs, which are none unless it was asked for.
  std::vector<Step> lower(Value value);
  void place(Value value, BufferId buffer) { buffers_[value->id] = buffer; }
  bool is_placed(Value value) const { return buffers_[value->id].has_value(); }

  Program& program() override { return program_; }
  Capabilities capabilities() const override { return capabilities_; }
  const CostModel& costs() const override { return costs_; }
  Index open(const Nest& nest) override;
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
  CheckId check_id(Value check) override;

 private:
  Kernel& kernel() { return std::get<Kernel>(steps_.back()); }
  /// The axis that a kernel over `nest` shares among threads.
  std::optional<int> outer_axis(const Nest& nest) const;
  std::optional<Value> partition_to_join(const Size& extent, Role role) const;
  void open_rows(Value partition, Role outer, Role ragged, bool descending);
  Expr load(Value value, const Index& index, Expr guard);

  Program& program_;
  Capabilities capabilities_;
  const CostModel& costs_;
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
