#include "primitives/creation.h"

#include "operators/registry.h"
#include "primitives/arithmetic.h"
#include "primitives/views.h"

namespace serried {
namespace {

Value full(Graph& graph, const Shape& shape, const Operand& value, DType dtype) {
  return expand(value.fitted_to(graph, dtype), shape);
}

Value arange(Graph& graph, const Operand& start, const Operand& step, const Size& length,
             DType dtype) {
  const DType wide = is_float(dtype) ? graph.widest_float : DType::I64;
  const Value steps = cast(iota(graph, {length}, 0), wide);
  return cast(start.as(graph, wide) + steps * step.as(graph, wide), dtype);
}

}  // namespace

std::vector<Operator> creation_operators() {
  return {define("arange", arange), define("full", full)};
}

}  // namespace serried
