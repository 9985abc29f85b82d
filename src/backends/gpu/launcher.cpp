#include "backends/gpu/launcher.h"

#include <bit>

#include "core/debug.h"

namespace serried::gpu {

int Launcher::threads() const {
  return static_cast<int>(std::bit_floor<unsigned>(std::min(256, device.description.most_threads)));
}

// Drivers refuse an empty buffer.
Device::Memory Launcher::allocate(int64_t bytes) {
  return device.allocate(std::max<int64_t>(bytes, 8));
}

Launcher::Function Launcher::compile(const Source& source) {
  const std::string text = source.finish(device.description);
  const std::scoped_lock lock(mutex_);
  void*& handle = compiled_[text];
  if (handle == nullptr) {
    if (debugging("gpu")) fmt::print(stderr, "== kernel\n{}", text);
    handle = timed("gpu", [&] { return device.compile(text); });
  }
  return {handle, source.threads(), source.numbers()};
}

void Launcher::launch(const Function& function, int64_t threads, const std::vector<void*>& buffers,
                      std::span<const int64_t> numbers) {
  if (threads == 0) return;
  device.launch(function.handle, (threads + function.threads - 1) / function.threads,
                function.threads, buffers, numbers.first(function.numbers));
}

}  // namespace serried::gpu
