#pragma once

#include <string_view>

#include "loops/program.h"

namespace serried::testing {

/// Reads loop IR as the printer writes it, so that a test can state a program as text. A value may
/// have any name. `hints` are the example values of the first symbols; the others get 1,000.
Program parse(std::string_view text, const std::vector<int64_t>& hints = {});

}  // namespace serried::testing
