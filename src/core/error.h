#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

#include "serried/error.h"

namespace serried {

/// A bug in Serried itself, as opposed to a mistake in the user's program.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view what,
                         std::source_location where = std::source_location::current())
      : std::logic_error(fmt::format("internal error in Serried, please report it: {} ({}:{})",
                                     what, where.file_name(), where.line())) {}
};

inline void invariant(bool holds, std::string_view what,
                      std::source_location where = std::source_location::current()) {
  if (!holds) throw InternalError(what, where);
}

}  // namespace serried
