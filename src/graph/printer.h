#pragma once

#include <string>

#include "graph/graph.h"

namespace serried {

std::string to_string(const Type& type);
std::string to_string(const Graph& graph);

}  // namespace serried
