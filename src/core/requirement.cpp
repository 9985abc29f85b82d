#include "core/requirement.h"

#include "core/error.h"

namespace serried {

void Requirement::enforce(std::span<const int64_t> symbols) const {
  const int64_t a = left.evaluate(symbols);
  const int64_t b = right.evaluate(symbols);
  if (relation == Relation::Equal ? a == b : a <= b) return;
  throw Error(origin.blame(fmt::format(fmt::runtime(problem), a, b)));
}

}  // namespace serried
