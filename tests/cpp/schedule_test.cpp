// The lanes that the LLVM back end gives a loop.

#include "backends/llvm/schedule.h"

#include <gtest/gtest.h>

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
  return schedule(routine, {"haswell", {}, 32, 16, false}).back().lanes;
}

TEST(Schedule, AGatherTakesOneVector) { EXPECT_EQ(lanes_of_a_gather(1), 8); }

TEST(Schedule, LongFormulasForAddressesRunSideBySide) { EXPECT_EQ(lanes_of_a_gather(20), 16); }

}  // namespace
}  // namespace serried::cpu
