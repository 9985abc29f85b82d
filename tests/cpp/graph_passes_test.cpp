// Each pass on graphs, alone, on a few nodes.

#include "compiler/graph_passes/compose_algorithms.h"
#include "compiler/graph_passes/find_partitions.h"
#include "compiler/graph_passes/lift_selections.h"
#include "compiler/graph_passes/simplify.h"
#include "compiler/graph_passes/skip_padding.h"
#include "compiler/graph_passes/split_joint.h"
#include "compiler/lowering/choose_stored.h"
#include "compiler/lowering/lower.h"
#include "graph/verifier.h"
#include "harness.h"
#include "loops/printer.h"
#include "primitives/derivatives.h"
#include "primitives/gathers.h"
#include "primitives/padding.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/selection.h"

namespace serried::testing {
namespace {

using enum ScalarOp;
using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;

std::vector<std::string_view> primitives_in(const std::unique_ptr<Graph>& graph) {
  verify(*graph);
  return map_each(graph->live_values(), [](Value value) { return value->primitive->name; });
}

struct GraphPass : ::testing::Test {
  Graph graph;
  Size count = graph.add_symbol(10'000);
  Value x = input(graph, {DType::F32, {count}});

  Value selected() {
    return gather(x,
                  rows_at(x.shape(), Selection(input(graph, {DType::Bool, {count}})).positions()));
  }

  void returns_a_scatter(int64_t width) {
    const Shape shape{count, width};
    const Value index =
        checked_position(input(graph, {DType::I64, {count}}), shape[0], Negative::Wraps);
    returns(scatter(input(graph, {DType::F32, {count, width}}), rows_at(shape, index), shape, Add));
  }
};

TEST_F(GraphPass, LiftSelectionsReducesInPlace) {
  returns(reduce(real<Exp>(selected()), Add, {0}));
  EXPECT_THAT(primitives_in(lift_selections(graph)), Not(Contains("compact")));
}

TEST_F(GraphPass, LiftSelectionsLeavesAMaskThatMustBeCompactedAnyway) {
  const Value kept = selected();
  returns(reduce(kept, Add, {0}));
  returns(kept);
  const auto lifted = lift_selections(graph);
  EXPECT_THAT(primitives_in(lifted), Contains("compact"));
  EXPECT_EQ(lifted->live_values().size(), graph.live_values().size());
}

TEST_F(GraphPass, SkipPaddingReducesTheRows) {
  const Rows rows = Rows::from_offsets(input(graph, {DType::I64, {graph.add_symbol(101)}}), count);
  returns(reduce(real<Exp>(zero_padded(x, rows, 512)), Add, {1}));
  const auto names = primitives_in(skip_padding(graph));
  EXPECT_THAT(names, Contains("segment_reduce"));
  EXPECT_THAT(names, Not(Contains("reduce")));
}

TEST_F(GraphPass, FindPartitionsSortsTheIndexOfAWideScatter) {
  returns_a_scatter(32);
  const auto names = primitives_in(find_partitions(graph));
  EXPECT_THAT(names, IsSupersetOf({"check", "group_by", "segment_reduce"}));
  EXPECT_THAT(names, Not(Contains("scatter")));
}

TEST_F(GraphPass, FindPartitionsSortsForSingleValuesOnlyIfItMust) {
  returns_a_scatter(1);
  EXPECT_THAT(primitives_in(find_partitions(graph)), Contains("scatter"));
  EXPECT_THAT(primitives_in(find_partitions(graph, {.takes_serial_updates = false})),
              Not(Contains("scatter")));
}

TEST_F(GraphPass, ComposeAlgorithmsCompactsByAScan) {
  returns(selected());
  const auto names = primitives_in(compose_algorithms(graph));
  EXPECT_THAT(names, Contains("scan"));
  EXPECT_THAT(names, Not(Contains("compact")));
}

TEST_F(GraphPass, SimplifyGivesEqualSizesOneName) {
  graph.has_variables = true;
  returns(x + detached(input(graph, {DType::F32, {graph.add_symbol(10'000)}})));
  const auto simple = simplify(graph, {0, 1});
  EXPECT_THAT(primitives_in(simple), ::testing::ElementsAre("input", "input", "map", "export"));
  EXPECT_EQ(simple->inputs[1].shape(), Shape{count});
}

TEST_F(GraphPass, SplitJointRecomputesWhatIsCheaperThanSaving) {
  const Value powers = real<Exp>(x);
  returns(reduce(powers, Add, {0}));
  graph.origin.phase = Phase::Backward;
  returns(input(graph, x->type) * powers);
  const SplitGraphs graphs = split_joint(graph, 1);
  EXPECT_EQ(graphs.saved, graphs.forward->inputs);
  EXPECT_EQ(std::ranges::count(primitives_in(graphs.backward), "map"), 2);
}

TEST_F(GraphPass, ChooseStoredStoresOnlyWhatWouldBeComputedManyTimes) {
  const Value once = real<Sin>(x);
  const Value often = real<Exp>(x);
  const Value index = input(graph, {DType::I64, {graph.add_symbol(1'000'000)}});
  returns(once + 1);
  returns(gather(often, rows_at(x.shape(), checked_position(index, count, Negative::Wraps))));
  const std::vector<bool> is_stored = choose_stored(graph, {}, {});
  EXPECT_FALSE(is_stored[once->id]);
  EXPECT_TRUE(is_stored[often->id]);
}

TEST_F(GraphPass, LowerInlinesAFormulaIntoItsReduction) {
  returns(reduce(real<Exp>(input(graph, {DType::F32, {count, 64}})), Add, {1}));
  const Program program = lower(graph);
  ASSERT_EQ(program.steps.size(), 1);
  EXPECT_EQ(to_string(std::get<Kernel>(program.steps[0]).stages[0]),
            R"(for row in block.begin .. block.end:
 reduce i0 in 0 .. 64:
  b2[row] = reduce_add(exp(b1:f32[row, i0]))
)");
}

}  // namespace
}  // namespace serried::testing
