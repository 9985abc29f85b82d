#pragma once

#include <cstdint>

namespace serried {

constexpr int64_t kCacheLine = 64;  // bytes

/// Everything that the compiler and the runtime assume about a processor.
///
/// The defaults describe a modest x86 core. Only the vector unit is detected, by the back ends.
/// The cache sizes are fixed, because they decide where blocks are cut and thus the order of a sum,
/// which should not vary with the CPU model.
struct Machine {
  int vector_bytes = 32;
  int vector_registers = 16;
  bool masks_small_lanes = false;  // has masked loads and stores of one and two bytes

  int64_t first_cache_bytes = 32 << 10;
  int64_t second_cache_bytes = 512 << 10;
  int64_t last_cache_bytes = 16 << 20;  // which all cores share

  // Costs of memory access, where one vector instruction costs 1.
  double load_cost = 1;
  double store_cost = 4;
  double gather_cost = 3;
  double lane_cost = 2.5;    // of moving a single lane between memory and a vector
  double stage_cost = 2000;  // of starting one more stage

  // How far ahead a loop prefetches, which is about what the memory's bandwidth delivers during its
  // latency.
  int64_t stream_bytes_ahead = 2048;  // of a buffer that is read in order
  int64_t row_bytes_ahead = 8192;     // of gathered rows, each a cache line or more
  int64_t values_ahead = 64;          // of single gathered values

  /// The number of values in one block. Four float32 buffers of this length fit in the L2 cache,
  /// and so stay there from one stage to the next.
  constexpr int64_t block_values() const { return second_cache_bytes / 16; }
};

/// Everything that the GPU schedules assume about a device. Nothing is detected, so the order of a
/// sum is the same on all devices that allow the same group size.
struct GpuMachine {
  int64_t warp = 32;              // threads whose accesses can be coalesced
  int64_t busy_threads = 131072;  // with fewer, a large device is partly idle
  int shared_bytes = 16 << 10;    // for one group; every device has twice as much
};

}  // namespace serried
