#pragma once

#include <string>

#include "core/error.h"
#include "serried/location.h"

namespace serried {

/// Has `locate` ask the language that calls Serried.
constexpr Location kCallersLine{std::source_location()};
inline std::string (*find_callers_line)() = nullptr;

/// As "model.py:41", or empty.
std::string locate(Location where);

/// Throws the Error being handled again, with the line added unless it names one.
[[noreturn]] void rethrow_at(Location where);

}  // namespace serried
