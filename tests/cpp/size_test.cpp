#include "core/size.h"

#include <gtest/gtest.h>

#include <array>

#include "core/error.h"

namespace serried {
namespace {

const Size kN = Size::symbol(0);
const Size kM = Size::symbol(1);

TEST(Size, EqualPolynomialsAreEqual) {
  EXPECT_EQ((kN + 1) * (kN - 1), kN * kN - 1);
  EXPECT_EQ(kN * kM - kM * kN, 0);
  EXPECT_EQ(floor_div(kN * kM * 6, kM * 2), kN * 3);
  EXPECT_EQ(max(kN + 2, kN), kN + 2);
  EXPECT_EQ(max(kN, kM), max(kM, kN));
  EXPECT_NE(floor_div(kN, 2) * 2, kN);
}

TEST(Size, EvaluatesAsPythonDoes) {
  const std::array<int64_t, 2> values{-7, 2};
  EXPECT_EQ(floor_div(kN, kM).evaluate(values), -4);
  EXPECT_EQ(min(kN, kM).evaluate(values), -7);
  EXPECT_EQ((kN * kM + 3).to_string(), "s0*s1 + 3");
}

TEST(Size, RefusesOverflowAndDivisionByZero) {
  const std::array<int64_t, 2> values{int64_t{1} << 40, 0};
  EXPECT_THROW((kN * kN).evaluate(values), Error);
  EXPECT_THROW(floor_div(kN, kM).evaluate(values), Error);
}

}  // namespace
}  // namespace serried
