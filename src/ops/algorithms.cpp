#include "ops/algorithms.h"

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/lowering.h"

namespace serried {
namespace {

Type integers_meta(const Node& node) { return {DType::I64, node.get<Shape>("shape")}; }

void lower_algorithm(Lowering& lowering, Value value) {
  AlgorithmCall call{
      static_cast<Algorithm>(value->get<int>("algorithm")),
      map_each(value->operands, [&](Value operand) { return lowering.buffer(operand); }),
      {lowering.buffer(value)},
      value->origin};
  for (int position = 1; position < value->get<int>("results"); ++position) {
    call.results.push_back(lowering.further_result(value, position));
  }
  lowering.add_step(std::move(call));
}

void lower_further_result(Lowering& lowering, Value value) {
  lowering.need(value.operand(0));
  lowering.further_result(value.operand(0), value->get<int>("position")) = lowering.buffer(value);
}

Type measure_meta(const Node& node) {
  invariant(node.operands[0]->type == Type{DType::I64}, "only one i64 can be a size");
  return {.shape = {node.get<Size>("size")}, .kind = Kind::Token};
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
  const Attributes attributes{{"algorithm", static_cast<int>(algorithm)},
                              {"results", count_of(shapes)},
                              {"shape", shapes[0]}};
  Values results{operands[0].graph().add(kAlgorithm, operands, attributes)};
  for (int position = 1; position < count_of(shapes); ++position) {
    results.push_back(further_result(results[0], position, shapes[position]));
  }
  return results;
}

Value further_result(Value first, int position, const Shape& shape) {
  return first.graph().add(kFurtherResult, {first}, {{"position", position}, {"shape", shape}});
}

Size measured(Value integer, double guess, const std::optional<Size>& most) {
  Graph& graph = integer.graph();
  integer = cast(integer, DType::I64);
  for (const Value effect : graph.effects) {
    if (effect.is(kMeasure) && effect.operand(0) == integer) return effect.extent(0);
  }
  const Size size = graph.add_symbol(static_cast<int64_t>(std::min(guess, 0x1p40)));
  graph.symbols.back().most = most;
  graph.symbols.back().is_signed = !most;
  graph.add_effect(kMeasure, {integer}, {{"size", size}});
  return size;
}

}  // namespace serried
