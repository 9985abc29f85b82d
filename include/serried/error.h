#pragma once

#include <stdexcept>

#include "serried/export.h"

namespace serried {

/// The user's mistake: arguments that an operator does not take, or sizes that do not fit.
class SERRIED_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user's mistake, seen only in the contents of a tensor: lengths, offsets, a zero divisor.
class SERRIED_API DataError : public Error {
 public:
  using Error::Error;
};

class SERRIED_API IndexRangeError : public DataError {
 public:
  using DataError::DataError;
};

/// A size or a value was asked for that only the data could give, and there is no data.
class SERRIED_API DataDependentError : public Error {
 public:
  using Error::Error;
};

}  // namespace serried
