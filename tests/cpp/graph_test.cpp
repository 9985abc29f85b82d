#include "graph/printer.h"
#include "graph/verifier.h"
#include "harness.h"
#include "primitives/arithmetic.h"
#include "primitives/reductions.h"

namespace serried::testing {
namespace {

constexpr std::monostate kNone;

TEST(Graph, MetaRulesWorkOnSymbolsAlone) {
  Graph graph;
  const Size rows = graph.add_symbol(3);
  const Size elements = graph.add_symbol(9);
  const Value data = input(graph, {DType::BF16, {elements, 8}});
  const Value offsets = input(graph, {DType::I32, {rows}});
  const Value pooled = call(graph, "segment_reduce", data, std::string("mean"), kNone, offsets,
                            Scalar::of_integer(0), Scalar::of_bool(false), kNone);
  EXPECT_EQ(to_string(pooled->type), "bf16[s0 - 1, 8]");
  const Value joined = call(graph, "cat", Argument::List{{data}, {pooled}}, Scalar::of_integer(0));
  EXPECT_EQ(joined.extent(0), elements + rows - 1);
}

TEST(Graph, ALoopThatNeverEndsIsRefused) {
  Graph graph;
  const auto for_ever = [&] {
    for (Value x = input(graph, {DType::F32, {}}); true;) x = x * x;
  };
  EXPECT_THAT(for_ever, throws<Error>("grown to 1000000 steps"));
}

TEST(Graph, SizesThatCannotFitAreRefusedAtOnce) {
  Graph graph;
  const Value three = input(graph, {DType::F32, {3}});
  const Value four = input(graph, {DType::F32, {4}});
  EXPECT_THAT([&] { call(graph, "mul", three, four); },
              throws<Error>("mul: sizes must match, but one is 4 and the other is 3\n  at test"));
  EXPECT_THAT([&] { call(graph, "mul", three); }, throws<Error>("takes 2 arguments, not 1"));
  EXPECT_THAT([&] { call(graph, "times", three); }, throws<Error>("no operator is named 'times'"));
}

TEST(Graph, SizesThatMayFitAreCheckedWhenTheProgramRuns) {
  Graph graph;
  const Value a = input(graph, {DType::I64, {graph.add_symbol(2)}});
  const Value b = input(graph, {DType::I64, {graph.add_symbol(2)}});
  returns(call(graph, "mul", a, b));
  const auto twos = [](int count) { return Array::of(std::vector(count, Scalar::of_integer(2))); };
  EXPECT_EQ(run(graph, kInterpreter, {twos(3), twos(3)})[0][2].integer(), 4);
  EXPECT_THAT([&] { run(graph, kInterpreter, {twos(3), twos(5)}); },
              throws<Error>("one is 5 and the other is 3"));
}

TEST(Graph, AValueHasOneSpelling) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {5}});
  EXPECT_EQ(x * 2, x * 2);
  EXPECT_EQ(expand(unsqueeze(x, 1), {5, 7}) * 2, expand(unsqueeze(x * 2, 1), {5, 7}));
  EXPECT_EQ(reshape(unsqueeze(x, 0), {5}), x);
}

TEST(Graph, FoldsKeepTheSignOfZero) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {5}});
  EXPECT_EQ(x * 1, x);
  EXPECT_EQ(x - 0, x);
  EXPECT_NE(x + 0, x);
}

TEST(Graph, PrintsItsLiveNodes) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {graph.add_symbol(2), 4}});
  graph.outputs = {scan(x, ScalarOp::Add, {1})};
  scan(x, ScalarOp::Mul, {0});
  EXPECT_EQ(to_string(graph), R"(graph(%0)
  %0: f32[s0, 4] = input(changeable=false)
  %1: f32[s0, 4] = scan(%0, axis=1, exclusive=false, op=add, reverse=false)
  return %1
)");
}

TEST(Graph, TheVerifierFindsASizeThatNothingReveals) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {}});
  graph.outputs = {expand(x, {graph.add_symbol(2)})};
  EXPECT_THAT([&] { verify(graph); }, throws<InternalError>("used before it is revealed"));
}

}  // namespace
}  // namespace serried::testing
