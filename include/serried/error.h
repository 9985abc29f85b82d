#pragma once

#include <stdexcept>

#include "serried/export.h"

namespace serried {

/// A mistake by the user, such as arguments that an operator does not take, or mismatched sizes.
class SERRIED_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A mistake that shows only in a tensor's contents, such as bad offsets or a zero divisor.
class SERRIED_API DataError : public Error {
 public:
  using Error::Error;
};

class SERRIED_API IndexRangeError : public DataError {
 public:
  using DataError::DataError;
};

/// Thrown on a request for a size or a value that depends on data, when there is no data, as during
/// tracing.
class SERRIED_API DataDependentError : public Error {
 public:
  using Error::Error;
};

}  // namespace serried
