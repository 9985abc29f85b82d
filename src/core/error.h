#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace serried {

/// The user's mistake: arguments that an operator does not take, or sizes that do not fit.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user's mistake, seen only in the contents of a tensor: lengths, offsets, a zero divisor.
class DataError : public Error {
 public:
  using Error::Error;
};

class IndexRangeError : public DataError {
 public:
  using DataError::DataError;
};

/// A fault in Serried itself.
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
