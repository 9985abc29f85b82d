#include "api/tensor/location.h"

namespace serried {
namespace {

template <class Kind>
[[noreturn]] void throw_at(const Kind& error, Location where) {
  const std::string message = error.what();
  const std::string line = message.find("\n  at ") == std::string::npos ? locate(where) : "";
  throw Kind(line.empty() ? message : message + "\n  at " + line);
}

}  // namespace

std::string locate(Location where) {
  if (where.line.line() == 0) return find_callers_line != nullptr ? find_callers_line() : "";
  const std::string_view path = where.line.file_name();
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line.line());
}

void rethrow_at(Location where) {
  try {
    throw;
  } catch (const IndexRangeError& error) {
    throw_at(error, where);
  } catch (const DataError& error) {
    throw_at(error, where);
  } catch (const DataDependentError& error) {
    throw_at(error, where);
  } catch (const Error& error) {
    throw_at(error, where);
  }
}

}  // namespace serried
