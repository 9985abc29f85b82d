#include "operators/registry.h"
#include "primitives/arithmetic.h"
#include "primitives/reductions.h"
#include "primitives/views.h"

namespace serried {
namespace {

// No score survives being added to a bias this low, which includes the least float32 and bfloat16.
constexpr double kMasksFrom = -1e38;

/// For a bias of shape [batch, heads, queries, keys], which keys of each batch any query attends
/// to. A query whose keys all have a finite but very low bias attends to all of them evenly.
Value attended_keys(Value bias) {
  const auto any = [](Value x, const Axes& axes) { return reduce(x, ScalarOp::Or, axes); };
  bias = widen(bias);
  const Value is_admitted = ~(bias <= kMasksFrom);
  const Value is_finite = ne(bias, Scalar::lowest(bias.dtype()));
  return any(is_admitted | (is_finite & ~unsqueeze(any(is_admitted, {3}), 3)), {1, 2});
}

/// Keys or values of shape [batch, heads, keys, features], with zeros where nothing attends.
Value where_attended(Value x, Value bias) {
  if (x.rank() != 4 || bias.rank() != 4) x.graph().reject("attention takes tensors of four axes");
  return where(arrange(attended_keys(bias), {0, 2}, x.shape()), x,
               Scalar::of_integer(0, x.dtype()));
}

}  // namespace

std::vector<Operator> attention_operators() { return {define("where_attended", where_attended)}; }

}  // namespace serried
