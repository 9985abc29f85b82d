#include "backends/gpu/launcher.h"

#include <bit>

#include "core/algorithm.h"
#include "core/debug.h"

namespace serried::gpu {

int Launcher::threads() const {
  return static_cast<int>(std::bit_floor<unsigned>(std::min(256, device.description.most_threads)));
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

void Launcher::launch(const Function& function, int64_t threads,
                      const std::vector<RemoteAddress>& buffers, std::span<const int64_t> numbers) {
  if (threads == 0) return;
  std::vector<int64_t> all(numbers.begin(), numbers.begin() + function.numbers);
  for (const RemoteAddress& buffer : buffers) all.push_back(buffer.offset);
  device.launch(function.handle, (threads + function.threads - 1) / function.threads,
                function.threads, map_each(buffers, &RemoteAddress::memory), all);
}

}  // namespace serried::gpu
