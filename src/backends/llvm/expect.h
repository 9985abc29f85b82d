#pragma once

#include <llvm/Support/Error.h>

#include "core/error.h"

namespace serried::cpu {

/// Turns a failure that LLVM reports into an InternalError.
inline void expect(llvm::Error error) {
  if (error) throw InternalError(llvm::toString(std::move(error)));
}

template <class T>
T expect(llvm::Expected<T> result) {
  expect(result.takeError());
  return std::move(*result);
}

}  // namespace serried::cpu
