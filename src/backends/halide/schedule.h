#pragma once

#include <Halide.h>

#include <optional>

#include "loops/stage.h"

namespace serried::halide {

/// The Funcs that compute some stores of a stage. All lists have the innermost level first.
struct Nest {
  Halide::Func output;
  std::vector<Halide::Var> parallel;
  std::optional<Halide::Func> totals{};  // has one update, over `reduced`
  std::vector<Halide::RVar> reduced{};
};

/// Vectorises the nest, and shares a long reduction among threads. Every tail is guarded, so that
/// no update is applied twice, and no access is out of bounds.
void schedule(Nest& nest, const Stage& stage, const Halide::Target& target);

}  // namespace serried::halide
