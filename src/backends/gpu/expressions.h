#pragma once

#include <unordered_map>

#include "backends/gpu/source.h"
#include "loops/stage.h"

namespace serried::gpu {

/// Writes the expressions of a routine, each once in a scope. Buffers are b0, b1 and so on,
/// symbols s0, s1, and the variables of levels v0, v1.
class Expressions {
 public:
  explicit Expressions(Source& source) : source_(source) {}

  /// A name or a constant.
  std::string value(Expr expr);
  void define(Expr aggregate, std::string name) { names_[aggregate] = std::move(name); }
  void block(const std::string& head, const std::function<void()>& inside);
  /// The stores and checks of one iteration. A check that fails sets `failed`.
  void write(const Stage& stage);

 private:
  std::string formula(Expr expr);

  Source& source_;
  std::unordered_map<Expr, std::string> names_;
  int count_ = 0;
};

}  // namespace serried::gpu
