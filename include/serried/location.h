#pragma once

#include <source_location>

namespace serried {

/// The caller's line, for errors and for `explain`. Leave a parameter of this type to its default.
struct Location {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Location(std::source_location line = std::source_location::current()) : line(line) {}

  std::source_location line;
};

}  // namespace serried
