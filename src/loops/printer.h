#pragma once

#include <string>

#include "loops/program.h"

namespace serried {

std::string variable_name(VariableId variable);
std::string_view name_of(Role role);
std::string_view name_of(Storage storage);

/// Two stages have the same text only if they compute the same thing. The caches of generated code
/// rely on this, as they use the text as their key.
std::string to_string(const Stage& stage, const std::string& indent = "");
std::string to_string(const Program& program);

}  // namespace serried
