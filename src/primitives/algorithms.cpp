#include "primitives/algorithms.h"

#include "graph/lowering.h"
#include "primitives/arithmetic.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {
namespace {

Type integers_meta(const Node& node) { return {DType::I64, node.get(attr::kShape)}; }

void lower_algorithm(Lowering& lowering, Value value) {
  AlgorithmCall call = step_for(lowering, value->get(attr::kAlgorithm), value);
  for (int position = 1; position < value->get(attr::kResults); ++position) {
    call.results.push_back(lowering.further_result(value, position));
  }
  lowering.add_step(std::move(call));
}

void lower_further_result(Lowering& lowering, Value value) {
  lowering.need(value.operand(0));
  lowering.further_result(value.operand(0), value->get(attr::kPosition)) = lowering.buffer(value);
}

Type measure_meta(const Node& node) {
  invariant(node.operands[0]->type == Type{DType::I64}, "only one i64 can be a size");
  return {.shape = {node.get(attr::kSize)}, .kind = Kind::Token};
}

void lower_measure(Lowering& lowering, Value value) {
  lowering.add_step(
      Measurement{lowering.buffer(value.operand(0)), value.extent(0).as_symbol().value()});
}

}  // namespace

const Primitive kAlgorithm{.name = "algorithm", .meta = integers_meta, .lower = lower_algorithm};
const Primitive kFurtherResult{
    .name = "further_result", .meta = integers_meta, .lower = lower_further_result};
const Primitive kMeasure{
    .name = "measure", .meta = measure_meta, .lower = lower_measure, .interned = false};

Values call_algorithm(Algorithm algorithm, const Values& operands,
                      const std::vector<Shape>& shapes) {
  const Attributes attributes{attr::kAlgorithm(algorithm), attr::kResults(count_of(shapes)),
                              attr::kShape(shapes[0])};
  Values results{operands[0].graph().add(kAlgorithm, operands, attributes)};
  for (int position = 1; position < count_of(shapes); ++position) {
    results.push_back(further_result(results[0], position, shapes[position]));
  }
  return results;
}

AlgorithmCall step_for(Lowering& lowering, Algorithm algorithm, Value value) {
  AlgorithmCall call{algorithm, {}, {lowering.buffer(value)}, value->origin};
  for (Value operand : value->operands) {
    if (lowering.capabilities().has_every_algorithm) {
      call.shapes.push_back(operand.shape());
      if (!lowering.is_stored(operand) && operand.is(kArrange) && keeps_element_order(operand))
        operand = operand.operand(0);
    }
    call.operands.push_back(lowering.buffer(operand));
  }
  return call;
}

Value further_result(Value first, int position, const Shape& shape) {
  return first.graph().add(kFurtherResult, {first},
                           {attr::kPosition(position), attr::kShape(shape)});
}

Size measured(Value integer, double guess, const std::optional<Size>& most) {
  Graph& graph = integer.graph();
  integer = cast(integer, DType::I64);
  // Measuring one integer twice gives the same symbol, so the sizes are provably equal.
  for (const Value effect : graph.effects) {
    if (effect.is(kMeasure) && effect.operand(0) == integer) return effect.extent(0);
  }
  const Size size = graph.add_symbol(static_cast<int64_t>(std::min(guess, 0x1p40)));
  graph.symbols.back().most = most;
  graph.symbols.back().is_signed = !most;
  graph.add_effect(kMeasure, {integer}, {attr::kSize(size)});
  return size;
}

}  // namespace serried
