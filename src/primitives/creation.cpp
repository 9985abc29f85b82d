#include "primitives/creation.h"

#include "graph/lowering.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type constant_meta(const Node& node) { return {node.get(attr::kValue).dtype()}; }
Type size_meta(const Node& /*node*/) { return {DType::I64}; }
Type iota_meta(const Node& node) { return {DType::I64, {node.get(attr::kLength)}}; }

Expr constant_formula(Lowering& lowering, Value value, const Index& /*index*/, Expr /*guard*/) {
  return lowering.exprs().constant(value->get(attr::kValue));
}

Expr size_formula(Lowering& lowering, Value value, const Index& /*index*/, Expr /*guard*/) {
  return lowering.exprs().size(value->get(attr::kSize));
}

Expr iota_formula(Lowering& /*lowering*/, Value /*value*/, const Index& index, Expr /*guard*/) {
  return index[0];
}

const Primitive kSizeValue{.name = "size", .meta = size_meta, .formula = size_formula};

}  // namespace

const Primitive kConstant{.name = "constant", .meta = constant_meta, .formula = constant_formula};
const Primitive kIota{.name = "iota", .meta = iota_meta, .formula = iota_formula};

Value constant(Graph& graph, Scalar value) {
  return graph.add(kConstant, {}, {attr::kValue(value)});
}

Value size_value(Graph& graph, const Size& size) {
  if (const auto known = size.as_constant()) return constant(graph, Scalar::of_integer(*known));
  return graph.add(kSizeValue, {}, {attr::kSize(size)});
}

Value zeros(Graph& graph, const Shape& shape, DType dtype) {
  return expand(constant(graph, Scalar::of_integer(0, dtype)), shape);
}

Value iota(Graph& graph, const Shape& shape, int axis) {
  return arrange(graph.add(kIota, {}, {attr::kLength(shape[axis])}), {axis}, shape);
}

std::optional<Scalar> as_constant(Value x) {
  const Value core = as_arranged(x).core;
  return core.is(kConstant) ? std::optional(core->get(attr::kValue)) : std::nullopt;
}

}  // namespace serried
