#pragma once

#include <span>

#include "loops/program.h"

namespace serried {

/// What `explain` reports about one step of a program.
struct StepSummary {
  std::string description;
  std::vector<Origin> origins;
  int64_t bytes_written = 0;      // to memory, by Serried; scratch does not count
  std::optional<int> function{};  // set if the step is a host call
  // The rest describes how a kernel runs, and is filled in by the runtime.
  std::string codegen{};
  std::string reason{};                  // why `codegen` is not the back end that was asked for
  std::string split_by{};                // who shares its reductions among threads, if anyone does
  std::vector<std::string> schedules{};  // for each stage, if the back end describes them

  /// Formats `codegen`, `reason` and `split_by` as a clause, such as "; by llvm".
  std::string how() const;
};

/// Summarises each step except the measurements, in program order.
std::vector<StepSummary> summarise(const Program& program, std::span<const int64_t> symbols);

}  // namespace serried
