#pragma once

#include <string>

#include "runtime/remote.h"

namespace serried::gpu {

enum class Dialect : uint8_t { Cuda, Metal, OpenCl };

/// A driver, and all that the GPU back end knows of it. It lives as long as the process.
class Device : public RemoteMemory {
 public:
  struct Description {
    Dialect dialect;
    bool has_float64;
    int most_threads;     // of a group
    size_t most_buffers;  // of a kernel
    size_t most_parameter_bytes;
  };

  explicit Device(Description description) : description(description) {}

  /// Freed once the work that uses it is done.
  using Code = std::shared_ptr<void>;

  /// Gives the function `run` of this text.
  virtual Code compile(const std::string& source) = 0;
  /// Its arguments are the buffers, and then the numbers as one struct.
  virtual void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
                      std::span<const int64_t> numbers) = 0;

  const Description description;
};

/// For a limit on the bytes of parameters. Each has a pointer and an offset, and there is room
/// for two strides. A kernel that has more numbers reads them from memory.
constexpr size_t buffers_within(size_t bytes) { return (bytes - 128) / 32; }

// A buffer takes one of the 31 slots, and the numbers take the last, which holds 4 KiB.
constexpr Device::Description kMetal{Dialect::Metal, false, 1024, 30, 4096};
constexpr Device::Description kCuda{Dialect::Cuda, true, 1024, buffers_within(4096), 4096};

}  // namespace serried::gpu
