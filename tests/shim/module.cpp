// A device that runs its dialect on the shim's machine.

#include <cstring>

#include "backends/gpu/device.h"
#include "core/error.h"
#include "machine.h"

namespace serried::shim {
namespace {

class Shim final : public gpu::Device {
 public:
  Shim() : Device(gpu::DESCRIPTION) {}

  void upload(std::span<const std::byte> from, void* memory) override {
    std::memcpy(memory, from.data(), from.size());
  }
  void download(void* memory, int64_t first_byte, std::span<std::byte> to) override {
    std::memcpy(to.data(), static_cast<std::byte*>(memory) + first_byte, to.size());
  }
  Code compile(const std::string& source) override {
    return {shim_compile(source.c_str(), description.dialect == gpu::Dialect::Cuda), [](void*) {}};
  }
  void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
              std::span<const int64_t> numbers) override {
    invariant(buffers.size_bytes() + numbers.size_bytes() <= description.most_parameter_bytes,
              "a kernel has more parameters than its device takes");
    shim_launch(function, groups, threads, buffers.data(), numbers.data());
  }

 private:
  // What was never written shows as NaN, or as a position that is out of range.
  Allocation allocate_some(int64_t bytes) override { return std::make_shared<char[]>(bytes, -1); }
};

}  // namespace
}  // namespace serried::shim

extern "C" SERRIED_API serried::gpu::Device* serried_open_device(int /*index*/) {
  return new serried::shim::Shim;
}
