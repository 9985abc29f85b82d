#pragma once

#include <string_view>

#include "runtime/backend.h"

namespace serried {

/// Loads the back end if need be. An empty name stands for SERRIED_CODEGEN, or else for llvm.
/// Throws Error for a name that is unknown, or a back end that is not installed.
const Backend& backend_named(std::string_view name);

}  // namespace serried
