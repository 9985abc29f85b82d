#pragma once

#include <map>

#include "primitives/updates.h"

namespace serried {

/// Says that a value equals `base`, but for a patch.
struct Revision {
  Value base;
  Patch patch;
};

/// Recognises the ways in which a graph spells a change to a part of a tensor: an update, a sum
/// with a scatter, a write into a slice, and any of these on a view that is then written back.
///
///   embed(x, update(slice(x, 3:), v, ids), 3:)   is   x with v at ids + 3
class Revisions {
 public:
  /// The patches' positions are added to `graph`, where they are dead until something uses them.
  explicit Revisions(Graph& graph);

  const std::optional<Revision>& of(Value value);

 private:
  std::optional<Revision> find(Value value);
  std::optional<Revision> of_sum(Value sum);
  std::optional<Revision> of_rounded(Value rounded);
  std::optional<Revision> of_embed(Value embed);
  std::optional<Revision> of_view(Value view);

  Graph& graph_;
  std::vector<int> users_;
  std::map<int, std::optional<Revision>> known_;
};

}  // namespace serried
