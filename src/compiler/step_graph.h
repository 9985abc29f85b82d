#pragma once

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

  /// Whether a third group must run after one of these and before the other.
  bool are_held_apart(int a, int b) const { return has_detour(a, b) || has_detour(b, a); }
  void unite(int a, int b);

  /// The groups in an order that can run, as near to the original one as may be.
  std::vector<int> schedule() const;

 private:
  std::set<int> successors(int group) const;
  bool has_detour(int from, int to) const;

  std::vector<Footprint> footprints_;
  std::vector<std::set<int>> followers_;  // of each step
  std::vector<int> groups_;
  std::vector<std::vector<int>> members_;
};

}  // namespace serried
