#pragma once

#include "backends/gpu/source.h"
#include "backends/shared_code.h"

namespace serried::gpu {

/// A device, and the kernels that have been compiled for it.
class Launcher {
 public:
  struct Compiled {
    Compiled(Device& device, const std::string& text);

    Device::Code code;
  };

  struct Function {
    std::shared_ptr<const Compiled> compiled;
    int threads;
    int numbers;  // how many it takes, not counting the offsets of its buffers
    bool spills_numbers;
  };

  explicit Launcher(Device& device) : device(device) {}

  /// The number of threads in a group, for a kernel with this many accumulators.
  int threads(int totals = 0) const;
  /// Kernels with the same text share their code.
  Function compile(const Source& source);
  /// Runs at least `threads` threads in total, rounded up to whole groups.
  void launch(const Function& function, int64_t threads, const std::vector<RemoteAddress>& buffers,
              std::span<const int64_t> numbers);

  Device& device;

 private:
  SharedCode<Compiled> compiled_;
};

}  // namespace serried::gpu
