#pragma once

#include <span>

#include "loops/program.h"

namespace serried {

/// One step, for a reader who wants to know what became of their program.
struct StepSummary {
  std::string description;
  std::vector<Origin> origins;
  int64_t bytes_written = 0;      // to memory, by Serried; scratch does not count
  std::optional<int> function{};  // of a host call
  // Of a kernel. The runtime fills these in.
  std::string codegen{};
  std::string reason{};                  // why that is not the back end that was asked for
  std::string split_by{};                // who shares its reductions among threads, if anyone does
  std::vector<std::string> schedules{};  // of its stages, where the back end tells them

  /// The first three as a clause, such as "; by llvm".
  std::string how() const;
};

std::vector<StepSummary> summarise(const Program& program, std::span<const int64_t> symbols);

}  // namespace serried
