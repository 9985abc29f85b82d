#pragma once

#include <map>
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

/// What some loads and stores of one buffer have in common.
class Accesses {
 public:
  Accesses(const Index& index, const std::optional<Partition>& partition);

  void add(const Accesses& more);
  std::optional<Alignment> alignment() const;

 private:
  std::vector<uint8_t> own_indices_;  // for each axis, the kind that all have there, or 0
};

using AccessesByBuffer = std::map<BufferId, Accesses>;

void add_accesses(AccessesByBuffer& all, BufferId buffer, const Accesses& more);
AccessesByBuffer accesses_of(const Kernel& kernel);

}  // namespace serried
