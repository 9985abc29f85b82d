#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace serried::gpu {

enum class Dialect : uint8_t { Cuda, Metal, OpenCl };

/// A driver, and all that the GPU back end knows of it. Any thread may call it, and it does its
/// work in the order of the calls. It lives as long as the process.
class Device {
 public:
  struct Description {
    Dialect dialect;
    bool has_float64;
    int most_threads;  // of a group
  };
  /// Freed once the work that uses it is done.
  using Memory = std::shared_ptr<void>;

  explicit Device(Description description) : description(description) {}
  Device(const Device&) = delete;
  Device(Device&&) = delete;
  Device& operator=(const Device&) = delete;
  Device& operator=(Device&&) = delete;
  virtual ~Device() = default;

  virtual Memory allocate(int64_t bytes) = 0;
  // These two return when the copy is made.
  virtual void upload(std::span<const std::byte> from, void* memory) = 0;
  virtual void download(void* memory, std::span<std::byte> to) = 0;

  /// Gives the function `run` of this text.
  virtual void* compile(const std::string& source) = 0;
  /// Its arguments are the buffers, and then the numbers as one struct.
  virtual void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
                      std::span<const int64_t> numbers) = 0;

  const Description description;
};

}  // namespace serried::gpu
