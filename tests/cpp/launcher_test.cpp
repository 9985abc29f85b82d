#include "backends/gpu/launcher.h"

#include <gtest/gtest.h>

namespace serried::gpu {
namespace {

/// It runs nothing, and counts.
class Counting final : public Device {
 public:
  Counting() : Device({Dialect::OpenCl, true, 64, buffers_within(1024), 1024}) {}

  void upload(std::span<const std::byte> from, void* /*memory*/) override {
    uploaded = from.size();
  }
  void download(void* /*memory*/, int64_t /*first_byte*/, std::span<std::byte> /*to*/) override {}
  Code compile(const std::string& /*source*/) override {
    ++kernels;
    return {this, [this](void*) { --kernels; }};
  }
  void launch(void* /*function*/, int64_t /*groups*/, int /*threads*/,
              std::span<void* const> buffers, std::span<const int64_t> numbers) override {
    parameter_bytes = buffers.size_bytes() + numbers.size_bytes();
  }

  int kernels = 0;
  size_t uploaded = 0;
  size_t parameter_bytes = 0;

 private:
  Allocation allocate_some(int64_t bytes) override { return std::make_shared<char[]>(bytes); }
};

Source with_numbers(int count) {
  Source source(64);
  source.buffer("x", DType::F32, true);
  for (int number = 0; number < count; ++number) source.number(fmt::format("n{}", number));
  return source;
}

TEST(Launcher, FreesKernelsThatNobodyHolds) {
  Counting device;
  Launcher launcher(device);
  const Launcher::Function held = launcher.compile(with_numbers(0));
  for (int count = 1; count < 400; ++count) launcher.compile(with_numbers(count));
  EXPECT_EQ(device.kernels, 256 + 1);
  EXPECT_EQ(launcher.compile(with_numbers(0)).compiled, held.compiled);
}

TEST(Launcher, PassesNumbersInMemoryOnlyBeyondTheLimitOfTheDevice) {
  Counting device;
  Launcher launcher(device);
  const std::vector<int64_t> numbers(127);
  launcher.launch(launcher.compile(with_numbers(126)), 1, {RemoteAddress{}}, numbers);
  EXPECT_EQ(device.parameter_bytes, 1024);
  EXPECT_EQ(device.uploaded, 0);
  launcher.launch(launcher.compile(with_numbers(127)), 1, {RemoteAddress{}}, numbers);
  EXPECT_EQ(device.parameter_bytes, 24);
  EXPECT_EQ(device.uploaded, 1024);
}

}  // namespace
}  // namespace serried::gpu
