#pragma once

#include "python/bindings.h"
#include "python/dlpack.h"
#include "runtime/host.h"
#include "runtime/remote.h"
#include "runtime/workers.h"

namespace serried::python {

/// The callbacks through which Serried uses a tensor library such as PyTorch without linking to it.
struct Framework {
  const DLPackExchange* exchange;
  nb::callable empty;     // allocates a tensor from a shape, strides and an entry of `dtypes`
  nb::callable sizes_of;  // returns the sizes that a foreign (opaque) value reveals
  nb::list dtypes;        // in the order of DType
  // The addresses of C functions like torch_parallel_for and torch_get_num_threads.
  uintptr_t parallel_for;
  uintptr_t thread_count;
  // These two are None unless the program runs on a device.
  nb::object memory_of;  // returns the driver's handle for a tensor, or 0 for main memory
  nb::object stream;     // returns the current stream

  /// The table in a capsule `__dlpack_c_exchange_api__`, which lives as long as the process.
  static const DLPackExchange* exchange_in(const nb::capsule& capsule);

  Workers workers() const;
  /// Lends the framework's current stream and its allocator to the device, if there are streams.
  std::optional<RemoteMemory::Loan> loan() const;
};

/// The host for a framework: it holds the Python objects behind a program's buffers in one call.
class PythonHost final : public Host {
 public:
  PythonHost(const Framework& framework, const nb::list& functions, const Program& program)
      : framework_(framework),
        functions_(functions),
        program_(program),
        objects_(program.buffers.size()) {}

  nb::object& operator[](BufferId buffer) { return objects_[buffer]; }

  View describe(BufferId buffer, DType dtype) override;
  std::vector<int64_t> sizes_of(BufferId buffer) override;
  View allocate(BufferId buffer, DType dtype, std::span<const int64_t> shape,
                std::span<const int64_t> strides) override;
  void call(const HostCall& call, std::span<const int64_t> sizes) override;
  void release(BufferId buffer) override { objects_[buffer].reset(); }
  void run_unlocked(const std::function<void()>& work) override;

 private:
  const Framework& framework_;
  const nb::list& functions_;
  const Program& program_;
  std::vector<nb::object> objects_;
};

}  // namespace serried::python
