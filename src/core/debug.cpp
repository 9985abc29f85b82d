#include "core/debug.h"

#include <fmt/core.h>

#include <cstdlib>

namespace serried {

bool debugging(std::string_view topic) {
  const char* topics = std::getenv("SERRIED_DEBUG");
  return topics != nullptr &&
         fmt::format(",{},", topics).find(fmt::format(",{},", topic)) != std::string::npos;
}

Stopwatch::~Stopwatch() {
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start_;
  if (debugging("timings")) fmt::print(stderr, "{:9.3f} ms  {}\n", took.count(), name_);
}

}  // namespace serried
