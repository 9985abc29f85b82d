#pragma once

#include <vector>

#include "core/dtype.h"
#include "core/size.h"

namespace serried {

enum class Kind : uint8_t {
  Tensor,
  Partition,  // its shape is {rows, elements}
  Token,      // holds no data; a node that takes it runs after the check that made it
  Foreign,    // an opaque object of the host's; its shape lists the sizes that it reveals
};

struct Type {
  DType dtype = DType::Bool;
  Shape shape{};
  Kind kind = Kind::Tensor;

  bool operator==(const Type&) const = default;
};

using Axes = std::vector<int>;

}  // namespace serried
