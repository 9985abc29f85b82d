#include "compiler/graph_passes/coinciding_sizes.h"
#include "compiler/graph_passes/min_cut.h"
#include "harness.h"
#include "loops/printer.h"
#include "loops/verifier.h"
#include "operators/normalisations.h"
#include "operators/statistics.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/selection.h"

namespace serried::testing {
namespace {

using enum ScalarOp;
using ::testing::ElementsAre;
using ::testing::Pair;

template <class StepKind>
int count_steps(const Program& program) {
  return std::ranges::count_if(
      program.steps, [](const Step& step) { return std::holds_alternative<StepKind>(step); });
}

std::vector<Shape> shapes_at(const Program& program, Storage storage) {
  std::vector<Shape> shapes;
  for (const Step& step : program.steps) {
    for (const BufferId id : footprint_of(program, step).writes) {
      if (program.buffers[id].storage == storage) shapes.push_back(program.buffers[id].shape);
    }
  }
  return shapes;
}

Placement rows_of(Value x, Value index) {
  return rows_at(x.shape(), checked_position(index, x.extent(0), Negative::Wraps));
}

struct MessagePassing : ::testing::Test {
  Graph graph;
  Size nodes = graph.add_symbol(10'000);
  Size edges = graph.add_symbol(100'000);
  Value x = input(graph, {DType::F32, {nodes, 32}});
  Value source = input(graph, {DType::I64, {edges}});
  Value target = input(graph, {DType::I64, {edges}});

  Value passed(Value features, ScalarOp op) const {
    return scatter(gather(features, rows_of(x, source)), rows_of(x, target), x.shape(), op);
  }
};

TEST_F(MessagePassing, ScattersByOneIndexShareASortAndWriteNothingForEachEdge) {
  returns(passed(x, Add) * passed(x, Max));
  const Program program = compile(graph);
  EXPECT_EQ(count_steps<AlgorithmCall>(program), 1);
  EXPECT_THAT(shapes_at(program, Storage::Temporary),
              ::testing::UnorderedElementsAre(Shape{nodes + 3}, Shape{edges}));
}

TEST_F(MessagePassing, TheIndexIsGatheredOnceForEachBlock) {
  returns(passed(x, Add));
  EXPECT_THAT(shapes_at(compile(graph), Storage::ElementScratch), ElementsAre(Shape{edges}));
}

TEST(LargeResult, IsStreamedAlthoughItsKernelReadsItBack) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {graph.add_symbol(100'000), 512}});
  const Value shares = softmax(x, {Axes{1}}, false);
  returns(shares);
  returns(softmax(shares, {Axes{1}}, false));
  const Program program = compile(graph);
  int streamed = 0;
  for (const Stage& stage : std::get<Kernel>(program.steps.at(0)).stages)
    streamed += static_cast<int>(std::ranges::count_if(stage.stores, &Store::streams));
  EXPECT_EQ(streamed, 2);
}

TEST(Prefetching, ALookAtTheFirstColumnLeavesTheRowsCold) {
  Graph graph;
  const Value x = input(graph, {DType::F32, {graph.add_symbol(100'000), 512}});
  returns(real<Exp>(real<Erf>(x - Moments::of(x, Span(x, {Axes{1}})).mean())));
  const Program program = compile(graph);
  EXPECT_THAT(std::get<Kernel>(program.steps.at(0)).stages.back().upcoming, ::testing::SizeIs(1));
}

TEST_F(MessagePassing, ASecondHopWaitsForTheFirstAndSaysWhy) {
  returns(passed(passed(x, Add), Add));
  const Program program = compile(graph);
  EXPECT_EQ(count_steps<AlgorithmCall>(program), 1);
  ASSERT_EQ(program.refusals.size(), 1);
  EXPECT_EQ(program.refusals.begin()->reason, "the reader needs more than its own row");
}

TEST_F(MessagePassing, TrainingSavesInputsAndRecomputesWhatEachEdgeHas) {
  const Value messages = real<Exp>(gather(x, rows_of(x, source)));
  returns(scatter(messages, rows_of(x, target), x.shape(), Add));
  graph.origin.phase = Phase::Backward;
  const Value incoming = gather(input(graph, x->type), rows_of(x, target));
  returns(scatter(incoming * messages, rows_of(x, source), x.shape(), Add));
  const SplitGraphs graphs = compile_joint(graph, 1).graphs;
  EXPECT_EQ(graphs.saved, graphs.forward->inputs);
}

TEST_F(MessagePassing, OnlySizesThatOneIndexDescribesCoincide) {
  const Value alike = input(graph, {DType::F32, {graph.add_symbol(10'000), 32}});
  const Value larger = input(graph, {DType::F32, {graph.add_symbol(20'000), 32}});
  returns(input(graph, {DType::F32, {graph.add_symbol(10'000)}}) * 2);
  for (const Value table : {x, alike, larger}) returns(gather(table, rows_of(table, source)));
  EXPECT_THAT(coinciding_sizes(graph), ElementsAre(Pair(0, 2)));
}

TEST(SplitReductions, AreMadeOnlyForABackEndThatTakesThem) {
  Graph graph;
  returns(reduce(input(graph, {DType::F32, {graph.add_symbol(1'000'000), 12}}), Add, {0}));
  EXPECT_EQ(count_steps<Kernel>(compile(graph, {.takes_split_reductions = true})), 2);
  const Program whole = compile(graph, {.takes_split_reductions = false});
  EXPECT_EQ(count_steps<Kernel>(whole), 1);
  EXPECT_THAT(shapes_at(whole, Storage::Temporary), ::testing::IsEmpty());
}

TEST(Measurements, ACountIsKnownToLieWithinItsMask) {
  Graph graph;
  const Size length = graph.add_symbol(100);
  const Size count = Selection(input(graph, {DType::Bool, {length}})).count();
  graph.require_at_most(0, count, "{} {}");
  graph.require_at_most(count * 2, length * 2 + 1, "{} {}");
  EXPECT_THAT(graph.requirements.in_order(), ::testing::IsEmpty());
  EXPECT_THAT(compile(graph).steps, ::testing::IsEmpty());
  graph.require_at_most(1, count, "{} {}");
  EXPECT_EQ(count_steps<Measurement>(compile(graph)), 1);
}

Program row_normalisation() {
  Graph graph;
  const Value x = input(graph, {DType::F32, {graph.add_symbol(1000), 64}});
  returns(x / unsqueeze(reduce(x, Add, {1}), 1));
  return compile(graph);
}

TEST(Loops, ADenseRowIsReducedAndUsedInOneKernel) {
  EXPECT_EQ(to_string(row_normalisation()), R"(program(b0)
b0: f32[s0, 64] given
b1: f32[s0, 64] exported
b2: f32[s0] row scratch
kernel over s0 rows
  stage
    cold b0
    for row in block.begin .. block.end:
     reduce i0 in 0 .. 64:
      b2[row] = reduce_add(b0:f32[row, i0])
  stage
    cold b1
    for row in block.begin .. block.end:
     for i0 in 0 .. 64:
      stream b1[row, i0] = div(b0:f32[row, i0], b2:f32[row])
return b1
)");
}

TEST(Loops, TheVerifierFindsAReadBeforeItsWrite) {
  Program program = row_normalisation();
  std::ranges::reverse(std::get<Kernel>(program.steps[0]).stages);
  EXPECT_THAT([&] { verify(program); }, throws<InternalError>("reads what nothing has written"));
}

TEST(Loops, TheVerifierFindsARaceBetweenBlocks) {
  Program program = row_normalisation();
  std::get<Kernel>(program.steps[0]).stages[0].stores[0].index[0] = program.exprs.integer(0);
  EXPECT_THAT([&] { verify(program); }, throws<InternalError>("what another block writes"));
}

TEST(FlowNetwork, CutsAtTheNarrowestPlace) {
  FlowNetwork network(5);
  network.connect(0, 1, 9);
  network.connect(1, 2, 3);
  network.connect(1, 3, 4);
  network.connect(2, 4, 1);
  network.connect(3, 4);
  EXPECT_EQ(network.cut(0, 4), std::vector({true, true, true, false, false}));
  network.connect(0, 3);
  EXPECT_EQ(network.cut(0, 4), std::nullopt);
}

}  // namespace
}  // namespace serried::testing
