#include "primitives/derivatives.h"

#include "core/scoped_assignment.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type same_type(const Node& node) { return node.operands[0]->type; }

Value declared_derivative(Value result, int operand, Value cotangent) {
  // The pullback is copied, because calling it may append to `pullbacks` and so reallocate it.
  const Pullback pullback = result.graph().pullbacks[result->get(attr::kPullback)];
  return pullback(result, operand - 1, cotangent);
}

const Primitive kVariable{.name = "variable",
                          .meta = same_type,
                          .interned = false,
                          .derivative = [](Value, int, Value cotangent) { return cotangent; }};
const Primitive kDetached{.name = "detached", .meta = same_type};
const Primitive kDeclared{
    .name = "with_derivative", .meta = same_type, .derivative = declared_derivative};

/// Whether a gradient flows from `value` to this operand. Operand 0 of a `with_derivative` node is
/// the result whose own derivative is replaced.
bool passes_through(Value value, int operand) {
  const bool is_real = value->type.kind == Kind::Tensor && is_float(value.dtype());
  return is_real && !value.is(kDetached) && (!value.is(kDeclared) || operand > 0);
}

/// For each node id, whether the value depends differentiably on one of the variables.
std::vector<bool> varying_with(const Graph& graph, const Values& variables) {
  std::vector<bool> varies(graph.size());
  for (const Value one : variables) varies[one->id] = true;
  for (int id = variables.front()->id; id < graph.size(); ++id) {
    const Value value = graph.value(id);
    for (int operand = 0; operand < count_of(value->operands); ++operand) {
      if (varies[value.operand(operand)->id] && passes_through(value, operand)) varies[id] = true;
    }
  }
  return varies;
}

}  // namespace

Value variable(Value x) {
  x.graph().has_variables = true;
  return x.graph().add(kVariable, {x});
}

Value detached(Value x) { return x.graph().has_variables ? x.graph().add(kDetached, {x}) : x; }

Value with_derivative(Value result, const Values& operands, Pullback pullback) {
  Graph& graph = result.graph();
  if (!graph.has_variables) return result;
  graph.pullbacks.push_back(std::move(pullback));
  return graph.add(kDeclared, concatenated({result}, operands),
                   {attr::kPullback(count_of(graph.pullbacks) - 1)});
}

Value differentiated_as(Value formula, Value exact) {
  return with_derivative(exact, {formula}, [](Value, int, Value cotangent) { return cotangent; });
}

Value undecorated(Value x) {
  while (x.is(kVariable) || x.is(kDetached) || x.is(kDeclared)) x = x.operand(0);
  return x;
}

Values pull_back(const Values& outputs, const Values& cotangents, const Values& variables) {
  if (variables.empty()) return {};
  Graph& graph = variables[0].graph();
  const std::vector<bool> varies = varying_with(graph, variables);
  std::vector<std::optional<Value>> totals(graph.size());
  const auto add = [&](Value to, Value term) {
    auto& total = totals[to->id];
    term = expand(cast(term, to.dtype()), to.shape());
    total = total ? *total + term : term;
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (varies[outputs[i]->id]) add(outputs[i], cotangents[i]);
  }

  // Ids are in topological order, so a node's cotangent is complete when the loop reaches it.
  for (int id = count_of(totals) - 1; id > variables.back()->id; --id) {
    if (!totals[id]) continue;
    const Value value = graph.value(id);
    const ScopedAssignment origin(
        graph.origin, Origin{"the gradient of " + value->origin.op, value->origin.location});
    for (int position = 0; position < count_of(value->operands); ++position) {
      const Value operand = value.operand(position);
      if (!varies[operand->id] || !passes_through(value, position)) continue;
      if (value->primitive->derivative == nullptr) graph.reject("there is no such derivative");
      add(operand, value->primitive->derivative(value, position, *totals[id]));
    }
  }
  return map_each(variables,
                  [&](Value one) { return totals[one->id] ? *totals[one->id] : zeros_like(one); });
}

}  // namespace serried
