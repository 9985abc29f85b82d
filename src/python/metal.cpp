// The GPU back end uses PyTorch as its Metal driver, and so has to call it through Python.

#include <cstring>

#include "backends/selection.h"
#include "core/algorithm.h"
#include "python/conversions.h"

namespace serried::python {
namespace {

/// The opaque pointers of this device are Python objects: tensors for memory, and what
/// `compile_shader` provides for functions.
class MetalDriver final : public gpu::Device {
 public:
  explicit MetalDriver(nb::handle driver) : Device(gpu::kMetal), driver_(driver.inc_ref()) {}

  void upload(std::span<const std::byte> from, void* memory) override {
    locked(
        [&] { driver_.attr("upload")(nb::bytearray(from.data(), from.size()), object(memory)); });
  }

  void download(void* memory, int64_t first_byte, std::span<std::byte> to) override {
    locked([&] {
      const auto copy =
          nb::cast<nb::bytearray>(driver_.attr("download")(object(memory), first_byte, to.size()));
      std::memcpy(to.data(), copy.data(), std::min(to.size(), copy.size()));
    });
  }

  Code compile(const std::string& source) override {
    return locked([&] { return held(driver_.attr("compile")(source)); });
  }

  void launch(void* function, int64_t groups, int threads, std::span<void* const> buffers,
              std::span<const int64_t> numbers) override {
    locked([&] {
      driver_.attr("launch")(object(function), groups, threads, map_each(buffers, object),
                             std::vector(numbers.begin(), numbers.end()));
    });
  }

 private:
  static nb::handle object(void* pointer) { return static_cast<PyObject*>(pointer); }

  static std::shared_ptr<void> held(nb::object object) {
    const std::shared_ptr<nb::object> owner = shared(std::move(object));
    return {owner, owner->ptr()};
  }

  Allocation allocate_some(int64_t bytes) override {
    return locked([&] { return held(driver_.attr("allocate")(bytes)); });
  }

  nb::handle driver_;
};

}  // namespace

void bind_metal(nb::module_& module) {
  module.def("add_metal", [](nb::handle driver) {
    static auto* const device = new MetalDriver(driver);
    add_backend("metal", *device);
  });
}

}  // namespace serried::python
