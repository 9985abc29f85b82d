#pragma once

#include <string>
#include <vector>

namespace serried::cpu {

/// The processor that code is made for.
struct Target {
  std::string cpu;
  std::vector<std::string> features;  // as LLVM spells them
  int vector_bytes;
  int vector_registers;
  bool masks_small_lanes;  // has masked loads and stores of one and two bytes
};

/// This machine, with no more than the instruction set in SERRIED_ISA: avx512, avx2 or sse2.
Target host_target();

}  // namespace serried::cpu
