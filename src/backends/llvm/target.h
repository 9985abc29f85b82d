#pragma once

#include <string>
#include <vector>

#include "cost/machine.h"

namespace serried::cpu {

/// The processor that code is made for.
struct Target {
  std::string cpu;
  std::vector<std::string> features;  // as LLVM spells them
  Machine machine;
};

/// This machine, with no more than the instruction set in SERRIED_ISA: avx512, avx2 or sse2.
Target host_target();

}  // namespace serried::cpu
