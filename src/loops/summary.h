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
};

std::vector<StepSummary> summarise(const Program& program, std::span<const int64_t> symbols);

}  // namespace serried
