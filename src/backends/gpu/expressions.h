#pragma once

#include <unordered_map>

#include "backends/gpu/source.h"
#include "loops/stage.h"

namespace serried::gpu {

/// Emits the expressions of a routine as local constants, each at most once in a scope. Buffers are
/// named b0, b1 and so on, symbols s0, s1, and loop variables v0, v1.
class Expressions {
 public:
  explicit Expressions(Source& source) : source_(source) {}

  /// Emits the code for `expr` if it is not in scope yet, and returns its name or its literal.
  std::string value(Expr expr);
  void define(Expr aggregate, std::string name) { names_[aggregate] = std::move(name); }
  /// Emits a braced block. Names that are defined inside it are forgotten at its end.
  void block(const std::string& head, const std::function<void()>& inside);
  /// Emits the stores and checks of one iteration. A failed check sets `*failed`.
  void write(const Stage& stage);

 private:
  std::string formula(Expr expr);

  Source& source_;
  std::unordered_map<Expr, std::string> names_;
  int count_ = 0;
};

}  // namespace serried::gpu
