#include "primitives/windows.h"

#include "operators/registry.h"

namespace serried {

std::vector<Operator> window_operators() {
  return {define("unfold", unfold), define("unfold_backward", unfold_backward)};
}

}  // namespace serried
