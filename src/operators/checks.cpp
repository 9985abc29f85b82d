#include "primitives/checks.h"

#include "operators/registry.h"

namespace serried {
namespace {

Value assert_true(Value condition, const std::string& message) {
  std::string problem;  // in which braces stay text
  for (const char letter : message) problem.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return check(cast(condition, DType::Bool), {problem});
}

}  // namespace

std::vector<Operator> check_operators() { return {define("assert_true", assert_true)}; }

}  // namespace serried
