#pragma once

#include <cstdlib>
#include <set>
#include <vector>

#include "loops/program.h"

namespace serried {

/// What must run before what, among a program's steps, as those are gathered into groups.
/// A group goes by the number of its first step.
class StepGraph {
 public:
  explicit StepGraph(const Program& program);

  int group_of(int step) const { return groups_[step]; }
  const std::vector<int>& members(int group) const { return members_[group]; }
  const Footprint& footprint(int step) const { return footprints_[step]; }

  /// Roughly, how many steps would run between these groups. The next two take time in proportion.
  int distance(int a, int b) const { return std::abs(positions_[a] - positions_[b]); }
  /// Whether a third group must run after one of these and before the other.
  bool are_held_apart(int a, int b) const;
  void unite(int a, int b);

  /// The groups in an order that can run, as near to the original one as may be.
  std::vector<int> schedule() const;

 private:
  using Edges = std::vector<std::set<int>>;  // of each group

  /// The groups that `edges` lead to from `from`, of those with a position between it and `to`.
  std::vector<int> reached_between(int from, int to, const Edges& edges) const;
  void make_adjacent(int first, int last);

  std::vector<Footprint> footprints_;
  Edges successors_;
  Edges predecessors_;
  std::vector<int> positions_;  // of the groups, in some order that can run
  std::vector<int> groups_;
  std::vector<std::vector<int>> members_;
};

}  // namespace serried
