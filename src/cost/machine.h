#pragma once

#include <cstdint>

namespace serried {

constexpr int64_t kCacheLine = 64;  // bytes

/// All that the compiler and the runtime assume of a processor.
///
/// The defaults describe a modest x86 core. Only the vector unit is taken from the processor at
/// hand, by the LLVM back end. The caches are not: they decide where blocks are cut, and so the
/// order of a sum, which should not change with the model of a CPU.
struct Machine {
  int vector_bytes = 32;
  int vector_registers = 16;
  bool masks_small_lanes = false;  // has masked loads and stores of one and two bytes

  int64_t first_cache_bytes = 32 << 10;
  int64_t second_cache_bytes = 512 << 10;
  int64_t last_cache_bytes = 16 << 20;  // which all cores share

  // Bandwidth and latency, in the time of one vector instruction.
  double load_cost = 1;
  double store_cost = 4;
  double gather_cost = 3;
  double lane_cost = 2.5;    // of moving a single lane between memory and a vector
  double stage_cost = 2000;  // of starting one more stage

  /// The values of one block. Four buffers of so many float32 stay in the second cache from one
  /// stage to the next.
  constexpr int64_t block_values() const { return second_cache_bytes / 16; }
};

/// All that the GPU schedules assume of a device. Nothing is taken from the device at hand, so that
/// the order of a sum is the same on all that allow groups of the same size.
struct GpuMachine {
  int64_t warp = 32;              // threads whose accesses can be coalesced
  int64_t busy_threads = 131072;  // with fewer, a large device is partly idle
  int shared_bytes = 16 << 10;    // for one group; every device has twice as much
};

}  // namespace serried
