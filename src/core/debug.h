#pragma once

#include <string_view>

namespace serried {

/// Whether `topic` is in the comma-separated list in SERRIED_DEBUG.
bool debugging(std::string_view topic);

/// SERRIED_DEBUG=profile prints the time of each step and stage, in each call.
inline const bool kProfiling = debugging("profile");
/// SERRIED_DEBUG=guards puts an inaccessible page right after each buffer that Serried allocates,
/// so that an overrun faults.
inline const bool kGuarding = debugging("guards");

/// Milliseconds since some fixed moment.
double milliseconds_now();
void print_time(double milliseconds, std::string_view what);

/// Prints the time from its construction to its destruction, under SERRIED_DEBUG=timings.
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
  double start_ = milliseconds_now();
};

template <class Work>
auto timed(std::string_view name, Work work) {
  const Stopwatch stopwatch(name);
  return work();
}

}  // namespace serried
