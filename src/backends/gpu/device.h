#pragma once

#include <string>

#include "runtime/remote.h"

namespace serried::gpu {

enum class Dialect : uint8_t { Cuda, Metal, OpenCl };

/// The interface that a GPU driver implements for the back end. A device lives as long as the
/// process.
class Device : public RemoteMemory {
 public:
  struct Description {
    Dialect dialect;
    bool has_float64;
    int most_threads;     // in one thread group
    size_t most_buffers;  // as parameters of one kernel
    size_t most_parameter_bytes;
  };

  explicit Device(Description description) : description(description) {}

  /// A compiled kernel. It is freed only after the launches that use it are done.
  using Code = std::shared_ptr<void>;

  /// Compiles `source`, and returns its kernel, which is named `run`.
  virtual Code compile(const std::string& source) = 0;
  /// Launches `groups` groups of `threads` threads. The kernel's arguments are the buffers,
  /// followed by one struct that holds the numbers.
  virtual void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
                      std::span<const int64_t> numbers) = 0;

  const Description description;
};

/// How many buffers a kernel can take if its parameters are limited to `bytes`. Each buffer gets 32
/// bytes, for a pointer, an offset and two strides, and 128 are left for other numbers. A kernel
/// that needs more numbers reads them from memory.
constexpr size_t buffers_within(size_t bytes) { return (bytes - 128) / 32; }

// Metal has 31 argument slots. Each buffer takes one, and the numbers take the last, of 4 KiB.
constexpr Device::Description kMetal{Dialect::Metal, false, 1024, 30, 4096};
constexpr Device::Description kCuda{Dialect::Cuda, true, 1024, buffers_within(4096), 4096};

}  // namespace serried::gpu
