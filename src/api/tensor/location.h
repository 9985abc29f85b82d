#pragma once

#include <string>

#include "core/error.h"
#include "serried/location.h"

namespace serried {

/// An empty location, for which `locate` calls `find_callers_line`. The Python bindings set that
/// hook to find the user's line; without the hook, the location stays empty.
constexpr Location kCallersLine{std::source_location()};
inline std::string (*find_callers_line)() = nullptr;

/// Formats a location as "model.py:41". The result is empty if the location is unknown.
std::string locate(Location where);

/// Rethrows the Error that is being handled, and adds `where` unless the message has a location.
[[noreturn]] void rethrow_at(Location where);

}  // namespace serried
