#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/gpu/source.h"

namespace serried::gpu {

/// A device, and the kernels that have been compiled for it.
class Launcher {
 public:
  struct Function {
    void* handle;
    int threads;
    int numbers;  // that it takes, before the offsets of its buffers
  };

  explicit Launcher(Device& device) : device(device) {}

  /// Of a group, unless a kernel has no room for so many.
  int threads() const;
  /// Kernels with the same text share their code.
  Function compile(const Source& source);
  void launch(const Function& function, int64_t threads, const std::vector<RemoteAddress>& buffers,
              std::span<const int64_t> numbers);

  Device& device;

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, void*> compiled_;
};

}  // namespace serried::gpu
