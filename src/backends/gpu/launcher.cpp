#include "backends/gpu/launcher.h"

#include "core/algorithm.h"
#include "core/debug.h"
#include "cost/teams.h"

namespace serried::gpu {

int Launcher::threads(int totals) const {
  return group_size(device.description.most_threads, totals);
}

Launcher::Compiled::Compiled(Device& device, const std::string& text) {
  if (debugging("gpu")) fmt::print(stderr, "== kernel\n{}", text);
  code = timed("gpu", [&] { return device.compile(text); });
}

Launcher::Function Launcher::compile(const Source& source) {
  const std::string text = source.finish(device.description);
  return {compiled_.get(text, device, text), source.threads(), source.numbers(),
          source.spills_numbers(device.description)};
}

void Launcher::launch(const Function& function, int64_t threads,
                      const std::vector<RemoteAddress>& buffers, std::span<const int64_t> numbers) {
  if (threads == 0) return;
  std::vector<int64_t> all(numbers.begin(), numbers.begin() + function.numbers);
  for (const RemoteAddress& buffer : buffers) all.push_back(buffer.offset);
  std::vector<void*> memory = map_each(buffers, &RemoteAddress::memory);
  Device::Allocation spilled;
  if (function.spills_numbers) {
    spilled = device.allocate(8 * std::ssize(all));
    device.upload(std::as_bytes(std::span(all)), spilled.get());
    memory.push_back(spilled.get());
    // The struct of numbers is still a parameter, with one unused entry.
    all.resize(1);
  }
  device.launch(function.compiled->code.get(), (threads + function.threads - 1) / function.threads,
                function.threads, memory, all);
}

}  // namespace serried::gpu
