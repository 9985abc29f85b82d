#pragma once

#include <map>
#include <optional>
#include <vector>

#include "loops/program.h"

namespace serried {

/// Says that the blocks of a kernel access disjoint parts of a buffer, because `axis` is always
/// indexed by the block's rows, by the elements of those rows, or by the block's number. A writer
/// and a reader of a buffer may share a kernel if they have the same alignment, since each block
/// then reads only what it wrote itself.
struct Alignment {
  enum class By : uint8_t { Row, Element, Number };
  int axis;
  By by;

  bool operator==(const Alignment&) const = default;
};

inline bool is_block_number(Expr expr) {
  return expr->kind == ExprKind::Block && expr->id == static_cast<int>(BlockField::Number);
}

/// Summarises a set of loads and stores of one buffer, to find an alignment that all of them have.
class Accesses {
 public:
  Accesses(const Index& index, const std::optional<Partition>& partition);

  void add(const Accesses& more);
  std::optional<Alignment> alignment() const;

 private:
  // For each axis, the kind of block-private index (`OwnIndex`) that every access uses there, or 0
  // if there is none.
  std::vector<uint8_t> own_indices_;
};

using AccessesByBuffer = std::map<BufferId, Accesses>;

void add_accesses(AccessesByBuffer& all, BufferId buffer, const Accesses& more);
AccessesByBuffer accesses_of(const Kernel& kernel);

}  // namespace serried
