#include "primitives/checks.h"

#include "operators/registry.h"

namespace serried {
namespace {

Value assert_true(Value condition, const std::string& message) {
  // The message becomes a format string, so its braces are escaped by doubling them.
  std::string problem;
  for (const char letter : message) problem.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return check(cast(condition, DType::Bool), {problem});
}

}  // namespace

std::vector<Operator> check_operators() { return {define("assert_true", assert_true)}; }

}  // namespace serried
