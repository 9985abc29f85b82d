#pragma once

#include <fmt/core.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace serried {

enum class Phase : uint8_t { Forward, Backward };

/// The place in the user's program that a value, a loop or a check came from.
struct Origin {
  std::string op;
  std::string location;  // "model.py:41", or empty
  Phase phase = Phase::Forward;

  auto operator<=>(const Origin&) const = default;

  std::string to_string() const { return location.empty() ? op : op + " at " + location; }

  /// Formats an error message that attributes `problem` to this operator and source location.
  std::string blame(std::string_view problem) const {
    return fmt::format("{}: {}{}{}", op, problem, location.empty() ? "" : "\n  at ", location);
  }
};

}  // namespace serried
