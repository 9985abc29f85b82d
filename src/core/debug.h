#pragma once

#include <chrono>
#include <string_view>

namespace serried {

/// Whether `topic` is in the comma-separated list in SERRIED_DEBUG.
bool debugging(std::string_view topic);

/// Prints how long it lived, under SERRIED_DEBUG=timings.
class Stopwatch {
 public:
  explicit Stopwatch(std::string_view name) : name_(name) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch(Stopwatch&&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  Stopwatch& operator=(Stopwatch&&) = delete;
  ~Stopwatch();

 private:
  std::string_view name_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class Work>
auto timed(std::string_view name, Work work) {
  const Stopwatch stopwatch(name);
  return work();
}

}  // namespace serried
