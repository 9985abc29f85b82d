#include "primitives/reductions.h"

#include "graph/lowering.h"
#include "primitives/creation.h"
#include "primitives/span.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type reduce_meta(const Node& node) {
  const Value x = node.operands[0];
  invariant(takes(node.get(attr::kOp), x.dtype()), "a reduction on a dtype that it lacks");
  return {x.dtype(), picked(x.shape(), other_axes(node.get(attr::kAxes), x.rank()))};
}

void lower_reduce(Lowering& lowering, Value value) {
  const Value x = value.operand(0);
  const auto& axes = value->get(attr::kAxes);
  std::vector<Role> roles(x.rank(), Role::Parallel);
  for (const int axis : axes) roles[axis] = Role::Reduced;
  const double results = estimate(value.shape(), lowering.program().hints);
  const Nest nest{.extents = x.shape(),
                  .roles = roles,
                  .splits = lowering.costs().pays_to_split_terms(results)};
  const Index index = lowering.open(nest);
  const Index kept = picked(index, other_axes(axes, x.rank()));
  const Expr term = lowering.read(x, index);
  // An axis of extent 1 gets no loop, so the stage may have nothing to reduce over.
  const bool has_terms = lowering.stage().has(Role::Reduced);
  lowering.store(value, kept,
                 has_terms ? lowering.exprs().reduce(value->get(attr::kOp), term) : term);
}

Value reduce_derivative(Value result, int /*operand*/, Value cotangent) {
  const Value x = result.operand(0);
  const auto& axes = result->get(attr::kAxes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  return Span(x, {axes}).derivative(result->get(attr::kOp), x, reshape(result, shape),
                                    reshape(cotangent, shape));
}

}  // namespace

const Primitive kReduce{
    .name = "reduce", .meta = reduce_meta, .lower = lower_reduce, .derivative = reduce_derivative};

Value reduce(Value x, ScalarOp op, Axes axes) {
  const Shape shape = picked(x.shape(), other_axes(axes, x.rank()));
  std::erase_if(axes, [&](int axis) { return x.extent(axis) == 1; });
  if (axes.empty()) return reshape(x, shape);
  return reshape(
      x.graph().add(kReduce, {x}, {attr::kOp(on_dtype(op, x.dtype())), attr::kAxes(axes)}), shape);
}

Value wide_reduce(Value x, ScalarOp op, const Axes& axes, bool keep_axes) {
  const Value reduced = reduce(widen(x), op, axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  return keep_axes ? reshape(reduced, shape) : reduced;
}

Value averageable(Value x) {
  return is_float(x.dtype()) ? widen(x) : cast(x, x.graph().widest_float);
}

}  // namespace serried
