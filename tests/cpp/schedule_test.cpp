// The schedules of the LLVM back end.

#include "backends/llvm/schedule.h"

#include <gtest/gtest.h>

#include "compiler/loop_passes/specialise.h"
#include "cost/tiles.h"
#include "parser.h"

namespace serried::cpu {
namespace {

// Of `result[i] = table[sqrt(... sqrt(keys[i]))]`, with eight floats to a vector.
int lanes_of_a_gather(int roots) {
  Routine routine;
  ExprPool& exprs = routine.exprs;
  const Expr row = exprs.variable(kRow);
  Expr key = exprs.load(0, DType::F32, {row}, exprs.always());
  for (int i = 0; i < roots; ++i) key = exprs.apply(ScalarOp::Sqrt, {key});
  const Expr found = exprs.load(1, DType::F32, {exprs.cast(key, DType::I64)}, exprs.always());
  routine.stage.levels = {{LevelKind::Outer, Role::Parallel, kRow, exprs.block(BlockField::Begin),
                           exprs.block(BlockField::End)}};
  routine.stage.stores = {{2, {row}, found}};
  return schedule(routine, kBaseline).loops.back().lanes;
}

TEST(Schedule, AGatherTakesOneVector) { EXPECT_EQ(lanes_of_a_gather(1), 8); }

TEST(Schedule, LongFormulasForAddressesRunSideBySide) { EXPECT_EQ(lanes_of_a_gather(20), 16); }

std::string schedule_of_message_passing(int64_t width, const Machine& machine) {
  const Program program = testing::parse(R"(
    program(b0, b1, b2)
    b0: f32[s0, s2] given
    b1: i64[s1] given
    b2: i64[s0 + 3] given
    b3: f32[s0, s2] exported
    kernel over s0 rows of s1 elements, bounds b2
      stage
        for row in block.begin .. block.end:
         reduce pos in b2:i64[add(row, 1)] .. b2:i64[add(row, 2)], ragged:
          for i0 in 0 .. s2:
           b3[row, i0] = reduce_add(b0:f32[b1:i64[pos], i0])
    return b3)");
  Routine routine = specialise(program, std::get<Kernel>(program.steps[0]).stages[0],
                               {.sizes = {{2, width}}, .strides = {{{0, 1}, 1}}});
  return to_string(schedule(routine, machine));
}

TEST(Schedule, WideRowsAreGatheredWholeAndAhead) {
  EXPECT_EQ(schedule_of_message_passing(32, {}),
            "for row, reduce pos; tile 32 i0; prefetches gathers");
}

TEST(Schedule, TheTileFollowsTheRegisters) {
  EXPECT_EQ(schedule_of_message_passing(256, {}),
            "for row, for i0, reduce pos; tile 64 i0; prefetches gathers");
  EXPECT_EQ(schedule_of_message_passing(256, {.vector_bytes = 16}),
            "for row, for i0, reduce pos; tile 32 i0; prefetches gathers");
}

// A stage over the rows of b0 and b1, whose inputs are dense.
Routine routine_of(const std::string& value) {
  const Program program = testing::parse(R"(
    program(b0, b1, b2)
    b0: f32[s0, 6] given
    b1: i64[s0] given
    b2: f32[s0] given
    b3: f32[s0] exported
    kernel over s0 rows
      stage
        for row in block.begin .. block.end:
         b3[row] = )" + value + "\nreturn b3");
  return specialise(program, std::get<Kernel>(program.steps[0]).stages[0],
                    {.strides = {{{0, 0}, 6}, {{0, 1}, 1}, {{1, 0}, 1}, {{2, 0}, 1}}});
}

TEST(Schedule, NeighbouringColumnsAreGatheredAsOneRecord) {
  const auto column = [](int i) { return "b0:f32[b1:i64[row], " + std::to_string(i) + "]"; };
  const auto records_of = [&](int first, int second) {
    Routine routine = routine_of("exp(add(" + column(first) + ", " + column(second) + "))");
    return schedule(routine, kBaseline).records.size();
  };
  EXPECT_EQ(records_of(0, 2), 2);
  EXPECT_EQ(records_of(0, 5), 0);
}

TEST(Schedule, OnlyACostlySelectThatAllLanesAgreeOnBranches) {
  const auto branches = [](const std::string& condition, const std::string& arm) {
    Routine routine = routine_of("select(" + condition + ", " + arm + ", 0:f32)");
    return schedule(routine, kBaseline).branches.size();
  };
  const std::string costly = "exp(exp(b2:f32[row]))";
  EXPECT_EQ(branches("lt(b1:i64[0], 3)", costly), 1);
  EXPECT_EQ(branches("lt(b1:i64[0], 3)", "b2:f32[row]"), 0);
  EXPECT_EQ(branches("lt(b1:i64[row], 3)", costly), 0);
}

TEST(Schedule, OnlyAColdBufferThatIsReadInOrderIsAStream) {
  const auto streams = [](const std::set<BufferId>& cold) {
    Routine routine = routine_of("b0:f32[b1:i64[row], 0]");
    routine.stage.cold = cold;
    return schedule(routine, kBaseline).streams.size();
  };
  EXPECT_EQ(streams({}), 0);
  // Of the table, the index and the result, the first is gathered.
  EXPECT_EQ(streams({0, 1, 2}), 2);
}

TEST(Schedule, ASlowerMemoryIsPrefetchedFurtherAhead) {
  EXPECT_EQ(rows_ahead({.memory_latency = 2 * kBaseline.memory_latency}, 128),
            2 * rows_ahead(kBaseline, 128));
}

}  // namespace
}  // namespace serried::cpu
