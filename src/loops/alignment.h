#pragma once

#include <optional>
#include <vector>

#include "loops/program.h"

namespace serried {

/// Says that each block of a kernel keeps to a part of a buffer of its own: `axis` is indexed by
/// the block's rows, by their elements, or by its number. Stages that agree on this may share a
/// kernel.
struct Alignment {
  enum class By : uint8_t { Row, Element, Number };
  int axis;
  By by;

  bool operator==(const Alignment&) const = default;
};

inline bool is_block_number(Expr expr) {
  return expr->kind == ExprKind::Block && expr->id == static_cast<int>(BlockField::Number);
}

/// The alignment that all loads and stores of `buffer` in `stages` have in common, if there is one.
std::optional<Alignment> common_alignment(const std::vector<const Stage*>& stages, BufferId buffer,
                                          const std::optional<Partition>& partition);

}  // namespace serried
