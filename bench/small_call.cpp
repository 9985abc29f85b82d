// Times cached calls on tensors so small that only the overhead counts.

#include <serried/serried.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace sr = serried;

namespace {

double microseconds(const sr::Function& f, const sr::Tensors& arguments) {
  constexpr int kCalls = 100000;
  std::array<double, 9> rounds{};
  f(arguments);
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) f(arguments);
    round =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / kCalls;
}

}  // namespace

int main() try {
  const sr::Tensor x = sr::ones({16});
  const sr::Ragged rows = sr::Ragged::from_lengths(x, sr::asarray({5, 0, 8, 3}));
  const auto dense =
      sr::compile([](const sr::Tensor& a, const sr::Tensor& b) { return sr::tanh(a * b + 1); });
  const auto ragged =
      sr::compile([](const sr::Ragged& a) { return sr::sum(sr::softmax(a, 1) * a, 1); });
  std::printf("| C++ | %.2f | %.2f |\n", microseconds(dense, {x, x}), microseconds(ragged, {rows}));
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
