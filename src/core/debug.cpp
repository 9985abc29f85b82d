#include "core/debug.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>

namespace serried {

bool debugging(std::string_view topic) {
  const char* topics = std::getenv("SERRIED_DEBUG");
  return topics != nullptr &&
         fmt::format(",{},", topics).find(fmt::format(",{},", topic)) != std::string::npos;
}

double milliseconds_now() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(now).count();
}

void print_time(double milliseconds, std::string_view what) {
  fmt::print(stderr, "{:9.3f} ms  {}\n", milliseconds, what);
}

Stopwatch::~Stopwatch() {
  if (debugging("timings")) print_time(milliseconds_now() - start_, name_);
}

}  // namespace serried
