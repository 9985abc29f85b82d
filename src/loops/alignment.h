#pragma once

#include <optional>
#include <vector>

#include "loops/program.h"

namespace serried {

/// Says that each block of a kernel keeps to a part of a buffer of its own: `axis` is indexed by
/// the block's rows, or by their elements. Stages that agree on this may share a kernel.
struct Alignment {
  int axis;
  bool by_element;

  bool operator==(const Alignment&) const = default;
};

/// The alignment that all loads and stores of `buffer` in `stages` have in common, if there is one.
std::optional<Alignment> common_alignment(const std::vector<const Stage*>& stages, BufferId buffer,
                                          const std::optional<Partition>& partition);

}  // namespace serried
