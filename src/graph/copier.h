#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "graph/graph.h"

namespace serried {

/// Builds a new graph from the nodes of an old one. This is how passes change a graph.
class Copier {
 public:
  /// Gives an old value's replacement in the new graph, or nothing to have it copied.
  using Rule = std::function<std::optional<Value>(Copier& copier, Value old)>;

  explicit Copier(const Graph& source, Rule rule = nullptr);

  Graph& target() { return *target_; }
  /// Copies operands as needed. Visit values in order, so that this never recurses deeply.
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
