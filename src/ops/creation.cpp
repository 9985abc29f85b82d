#include "ops/creation.h"

#include "ops/lowering.h"
#include "ops/registry.h"
#include "ops/views.h"

namespace serried {
namespace {

Type constant_meta(const Node& node) { return {node.get<Scalar>("value").dtype()}; }
Type size_meta(const Node& /*node*/) { return {DType::I64}; }
Type iota_meta(const Node& node) { return {DType::I64, {node.get<Size>("length")}}; }

Expr constant_formula(Lowering& lowering, Value value, const Index& /*index*/, Expr /*guard*/) {
  return lowering.exprs().constant(value->get<Scalar>("value"));
}

Expr size_formula(Lowering& lowering, Value value, const Index& /*index*/, Expr /*guard*/) {
  return lowering.exprs().size(value->get<Size>("size"));
}

Expr iota_formula(Lowering& /*lowering*/, Value /*value*/, const Index& index, Expr /*guard*/) {
  return index[0];
}

const Primitive kSizeValue{.name = "size", .meta = size_meta, .formula = size_formula};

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

const Primitive kConstant{.name = "constant", .meta = constant_meta, .formula = constant_formula};
const Primitive kIota{.name = "iota", .meta = iota_meta, .formula = iota_formula};

Value constant(Graph& graph, Scalar value) { return graph.add(kConstant, {}, {{"value", value}}); }

Value size_value(Graph& graph, const Size& size) {
  if (const auto known = size.as_constant()) return constant(graph, Scalar::of_integer(*known));
  return graph.add(kSizeValue, {}, {{"size", size}});
}

Value zeros(Graph& graph, const Shape& shape, DType dtype) {
  return expand(constant(graph, Scalar::of_integer(0, dtype)), shape);
}

Value iota(Graph& graph, const Shape& shape, int axis) {
  return arrange(graph.add(kIota, {}, {{"length", shape[axis]}}), {axis}, shape);
}

std::optional<Scalar> as_constant(Value x) {
  const Value core = as_arranged(x).core;
  return core.is(kConstant) ? std::optional(core->get<Scalar>("value")) : std::nullopt;
}

std::vector<Operator> creation_operators() {
  return {define("arange", arange), define("full", full)};
}

}  // namespace serried
