#pragma once

#include <Halide.h>

#include <optional>
#include <string>

#include "loops/stage.h"

namespace serried::halide {

/// How Halide runs the loops of a stage.
struct Schedule {
  /// A long reduction is cut into chunks that run in parallel, each with its own partial totals.
  struct Chunks {
    int level;  // the reduced level that is cut, counted from the innermost
    int length;
    int chunks_per_task;  // the number of chunks in one task
  };

  // At most one of the two lane counts is greater than 1.
  int lanes_of_results = 1;  // along the innermost parallel level
  int lanes_of_terms = 1;    // along the innermost reduced level
  std::optional<Chunks> chunks{};
};

/// Chooses the schedule for a set of the stage's stores. `has_totals` says whether they use a
/// reduction, and `vector` is the number of float32 lanes in a hardware vector.
Schedule choose_schedule(const Stage& stage, bool has_totals, int vector);

std::string to_string(const Schedule& schedule);

/// The Funcs that compute some stores of a stage. All lists have the innermost level first.
struct Nest {
  Halide::Func output;
  std::vector<Halide::Var> parallel;
  std::optional<Halide::Func> totals{};  // has one update, over `reduced`
  std::vector<Halide::RVar> reduced{};
};

/// Turns a schedule into Halide's directives. Every tail is guarded, so that no update is applied
/// twice, and no access is out of bounds.
void apply_schedule(const Schedule& schedule, Nest& nest);

}  // namespace serried::halide
