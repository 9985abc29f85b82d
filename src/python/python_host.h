#pragma once

#include "python/bindings.h"
#include "runtime/host.h"
#include "runtime/remote.h"
#include "runtime/workers.h"

namespace serried::python {

/// What Serried needs of a tensor library, which it never links to.
struct Framework {
  nb::callable to_dlpack;
  nb::callable empty;     // (shape, strides, one of dtypes)
  nb::callable sizes_of;  // of a foreign value
  nb::list dtypes;        // in the order of DType
  // The addresses of C functions like torch_parallel_for and torch_get_num_threads.
  uintptr_t parallel_for;
  uintptr_t thread_count;
  // For a program on a device; else None.
  nb::object memory_of;  // a tensor, as the driver knows it; 0 if it is in main memory
  nb::object stream;     // that is current

  Workers workers() const;
  /// Of its current stream and its allocator, if it has streams.
  std::optional<RemoteMemory::Loan> loan() const;
};

/// Holds Python objects for one call of a program.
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
  void run_alone(const std::function<void()>& work) override;

 private:
  const Framework& framework_;
  const nb::list& functions_;
  const Program& program_;
  std::vector<nb::object> objects_;
};

}  // namespace serried::python
