#include "core/requirement.h"

#include "core/error.h"

namespace serried {

void Requirement::enforce(std::span<const int64_t> symbols) const {
  if (holds(symbols)) return;
  fail(std::to_string(left.evaluate(symbols)), std::to_string(right.evaluate(symbols)));
}

void Requirement::fail(const std::string& left_value, const std::string& right_value) const {
  std::string message = origin.blame(fmt::format(fmt::runtime(problem), left_value, right_value));
  for (const int side : {0, 1}) {
    if (sources[side].empty()) continue;
    message += fmt::format("\n  the {} comes from {}", side == 0 ? left_value : right_value,
                           sources[side]);
  }
  if (is_of_index) throw IndexRangeError(message);
  throw Error(message);
}

void Requirements::add(const Requirement& requirement) {
  if (known_.emplace(requirement.left, requirement.relation, requirement.right).second)
    in_order_.push_back(requirement);
}

void Requirements::keep_first(size_t count) {
  for (; in_order_.size() > count; in_order_.pop_back())
    known_.erase({in_order_.back().left, in_order_.back().relation, in_order_.back().right});
}

}  // namespace serried
