#pragma once

#include <string>

#include "loops/program.h"

namespace serried {

/// Two stages have the same text only if they compute the same thing.
std::string to_string(const Stage& stage, const std::string& indent = "");
std::string to_string(const Program& program);

}  // namespace serried
