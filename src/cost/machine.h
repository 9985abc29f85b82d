#pragma once

#include <cstdint>

namespace serried {

constexpr int64_t kCacheLine = 64;  // bytes
constexpr int64_t kPage = 4096;     // bytes; no hardware prefetcher crosses its end

/// Everything that the compiler and the runtime assume about a processor.
///
/// The defaults describe a modest x86 core. Only the vector unit is detected, by the back ends.
/// The cache sizes are fixed, because they decide where blocks are cut and thus the order of a sum,
/// which should not vary with the CPU model.
struct Machine {
  int vector_bytes = 32;
  int vector_registers = 16;
  bool fuses_multiply_adds = true;
  bool masks_small_lanes = false;  // has masked loads and stores of one and two bytes

  int64_t first_cache_bytes = 32 << 10;
  int64_t second_cache_bytes = 512 << 10;
  int64_t last_cache_bytes = 32 << 20;  // which all cores share

  // Costs of memory access, where one vector instruction costs 1.
  double load_cost = 1;
  double store_cost = 4;
  double gather_cost = 3;
  double lane_cost = 2.5;    // of moving a single lane between memory and a vector
  double stage_cost = 2000;  // of starting one more stage

  // Main memory as one core sees it, in the same unit of time.
  int64_t memory_bandwidth = 8;  // bytes
  int64_t memory_latency = 256;

  /// What the memory delivers during its latency. A prefetch must be at least this far ahead.
  constexpr int64_t bytes_in_flight() const { return memory_bandwidth * memory_latency; }
};

/// The machine for every decision that must be the same on all processors.
constexpr Machine kBaseline;

/// Everything that the GPU schedules assume about a device. Nothing is detected, so the order of a
/// sum is the same on all devices that allow the same group size.
struct GpuMachine {
  int64_t warp = 32;              // threads whose accesses can be coalesced
  int64_t busy_threads = 131072;  // with fewer, a large device is partly idle
  int group_threads = 128;        // unless the device or the shared memory allows fewer
  int shared_bytes = 16 << 10;    // for one group; every device has twice as much
};

constexpr GpuMachine kGpu;

}  // namespace serried
