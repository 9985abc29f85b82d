#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "graph/graph.h"

namespace serried {

/// Builds a new graph from the nodes of an old one. Nodes are immutable, so this is how passes
/// change a graph.
class Copier {
 public:
  /// Returns the replacement of an old value in the new graph, or nullopt to have the node copied
  /// as it is. The operands of `old` have been copied by the time the rule runs.
  using Rule = std::function<std::optional<Value>(Copier& copier, Value old)>;

  explicit Copier(const Graph& source, Rule rule = nullptr);

  Graph& target() { return *target_; }
  /// Returns the copy of `old`, first making it and its operands' copies if need be. That is
  /// recursive, so visit values in topological order to keep the stack shallow.
  Value operator()(Value old);
  Values operator()(const Values& old);
  void bind(Value old, Value replacement) { copies_[old->id] = replacement; }
  std::unique_ptr<Graph> finish() { return std::move(target_); }

 private:
  std::unique_ptr<Graph> target_ = std::make_unique<Graph>();
  Rule rule_;
  std::vector<std::optional<Value>> copies_;
};

/// A copy of the live part of `graph`, with `rule` applied to each value.
std::unique_ptr<Graph> rewritten(const Graph& graph, Copier::Rule rule);

}  // namespace serried
