#pragma once

#include <string>

#include "core/origin.h"
#include "core/size.h"

namespace serried {

/// For `explain`: a product that is computed otherwise than it was written, or by the host.
struct Rewrite {
  Origin origin;
  std::string description;
  // The multiply-adds as written, and as computed.
  Size before = 0;
  Size after = 0;
};

}  // namespace serried
