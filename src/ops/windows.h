#pragma once

#include "graph/graph.h"

namespace serried {

extern const Primitive kUnfold;

}  // namespace serried
