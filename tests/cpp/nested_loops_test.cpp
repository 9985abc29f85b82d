// The forms of the loop IR that go beyond one reduction over one ragged level. Each program is
// checked against plain loops, as it is written and after all passes on loops.

#include <cmath>
#include <numeric>
#include <random>

#include "backends/llvm/jit.h"
#include "harness.h"
#include "loops/printer.h"
#include "loops/verifier.h"
#include "parser.h"

namespace serried::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;
using Reals = std::vector<double>;
using Integers = std::vector<int64_t>;

Reals random_reals(size_t count, int seed) {
  std::mt19937 generator(seed);
  Reals values(count);
  for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(generator);
  return values;
}

Array array_of(const Reals& values, Integers shape) {
  Array array = Array::of(map_each(values, [](double x) { return Scalar::of_real(x); }));
  array.shape = std::move(shape);
  return array;
}

Array array_of(const Integers& values) {
  return Array::of(map_each(values, [](int64_t x) { return Scalar::of_integer(x); }));
}

Reals reals_of(const Array& array) {
  Reals values(element_count(array.shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = array[i].real();
  return values;
}

double silu(double x) { return x / (1 + std::exp(-x)); }

void expect_results(std::string_view text, const std::vector<Array>& inputs,
                    const std::vector<Reals>& wanted, double tolerance) {
  for (const Backend* backend : {&kInterpreter, &cpu::kBackend}) {
    for (const bool optimises : {false, true}) {
      Program program = parse(text);
      verify(program);
      EXPECT_EQ(to_string(parse(to_string(program))), to_string(program));
      if (optimises) optimise_loops(program, backend->capabilities);
      const std::vector<Array> results = run(std::move(program), *backend, inputs);
      ASSERT_EQ(results.size(), wanted.size());
      for (size_t i = 0; i < wanted.size(); ++i)
        EXPECT_THAT(reals_of(results[i]), Pointwise(DoubleNear(tolerance), wanted[i]));
    }
  }
}

void expect_invalid(std::string text, const std::string& old, const std::string& replacement,
                    const std::string& problem) {
  const Program program = parse(text.replace(text.find(old), old.size(), replacement));
  EXPECT_THAT([&] { verify(program); }, throws<InternalError>(problem));
}

// zeros_like(x).index_add(0, dst, silu(cat([x[dst], x[src]], 1) @ first) @ second), which has a
// product inside a segment sum. The arguments are x, first, second, src and dst.
constexpr const char* kEdgeNetwork = R"(
  program(b0, b1, b2, b3, b4)
  b0: f64[s0, 4] given
  b1: f64[8, 3] given
  b2: f64[3, 4] given
  b3: i64[s1] given
  b4: i64[s1] given
  b5: i64[s0 + 3] temporary
  b6: i64[s1] temporary
  b7: f64[s1, 3] temporary
  b8: f64[s0, 4] exported
  b5, b6 = group_by(b4)
  kernel over s0 rows of s1 elements, bounds b5, order b6
    stage
      for row in block.begin .. block.end:
       for pos in b5:i64[add(row, 1)] .. b5:i64[add(row, 2)], ragged:
        for i0 in 0 .. 3:
         edge = b6:i64[pos]
         own = reduce_add(mul(b0:f64[row, i1], b1:f64[i1, i0]) for i1 in 0 .. 4)
         other = reduce_add(mul(b0:f64[b3:i64[edge], i1], b1:f64[add(i1, 4), i0]) for i1 in 0 .. 4)
         b7[edge, i0] = div(add(own, other), add(1:f64, exp(neg(add(own, other)))))
  kernel over s0 rows of s1 elements, bounds b5, order b6
    stage
      for row in block.begin .. block.end:
       reduce pos in b5:i64[add(row, 1)] .. b5:i64[add(row, 2)], ragged:
        for i0 in 0 .. 4:
         message = reduce_add(mul(b7:f64[b6:i64[pos], i1], b2:f64[i1, i0]) for i1 in 0 .. 3)
         b8[row, i0] = reduce_add(message)
  return b8)";

TEST(InnerReduction, HoldsTheProductsOfAnEdgeNetwork) {
  const Reals x = random_reals(20, 1);
  const Reals first = random_reals(24, 2);
  const Reals second = random_reals(12, 3);
  const Integers source{1, 4, 0, 0, 3, 2, 4};
  const Integers target{3, 0, 3, 4, 3, 0, 4};
  Reals wanted(20);
  for (size_t edge = 0; edge < source.size(); ++edge) {
    for (int hidden = 0; hidden < 3; ++hidden) {
      double sum = 0;
      for (int k = 0; k < 8; ++k)
        sum += x[(k < 4 ? target : source)[edge] * 4 + k % 4] * first[k * 3 + hidden];
      for (int j = 0; j < 4; ++j)
        wanted[target[edge] * 4 + j] += silu(sum) * second[hidden * 4 + j];
    }
  }
  expect_results(kEdgeNetwork,
                 {array_of(x, {5, 4}), array_of(first, {8, 3}), array_of(second, {3, 4}),
                  array_of(source), array_of(target)},
                 {wanted}, 1e-14);
}

TEST(InnerReduction, LeavesNothingInMemoryForEachEdge) {
  Program program = parse(kEdgeNetwork);
  optimise_loops(program);
  EXPECT_EQ(program.buffers[7].storage, Storage::ElementScratch);
}

TEST(InnerReduction, RunsInTheInterpreterAndSaysSo) {
  const Executable executable(parse(kEdgeNetwork), cpu::kBackend);
  EXPECT_EQ(executable.summarise(Integers{5, 7}).back().how(),
            "; by interpreter, as llvm takes no kernel that nests its reductions or its rows");
}

TEST(InnerReduction, TakesTheResultOfAnother) {
  expect_results(R"(
    program(b0)
    b0: f64[s0, 2] given
    b1: f64[s0] temporary
    b2: f64[s0] exported
    kernel over s0 rows
      stage
        for row in block.begin .. block.end:
         b1[row] = reduce_add(b0:f64[row, i0] for i0 in 0 .. 2)
      stage
        for row in block.begin .. block.end:
         b2[row] = reduce_add(mul(b1:f64[row], b0:f64[row, i0]) for i0 in 0 .. 2)
    return b2)",
                 {array_of({1, 2, 3, 4}, {2, 2})}, {{9, 49}}, 0);
}

TEST(InnerReduction, KeepsItsVariableToItself) {
  expect_invalid(kEdgeNetwork, "b7[edge, i0]", "b7[edge, i1]", "a variable has no level");
  expect_invalid(kEdgeNetwork, "reduce_add(message)",
                 "reduce_add(reduce_add(message for i0 in 0 .. 2))", "two loops share a variable");
  expect_invalid(kEdgeNetwork, "for i1 in 0 .. 3", "for i1 in 0 .. i1", "a bad bound");
}

// Causal attention within each row, with two heads: out = tril(silu(q @ k.T) / 256) @ v. The
// arguments are q, k, v, the gradient of the result, the bounds of the rows, and a vector that
// reveals their number. The results are out and the gradients of q, k and v.
constexpr const char* kAttention = R"(
  program(b0, b1, b2, b3, b4, b10)
  b0: f64[s1, 2, 3] given
  b1: f64[s1, 2, 3] given
  b2: f64[s1, 2, 3] given
  b3: f64[s1, 2, 3] given
  b4: i64[s0 + 3] given
  b5: f64[s1, 2, 3] exported
  b6: f64[s1, 2, 3] exported
  b7: f64[s1, 2, 3] exported
  b8: f64[s1, 2, 3] exported
  b9: f64[s1, 2, 3] temporary
  b10: i64[s0] given
  kernel over s0 rows of s1 elements, bounds b4
    stage
      for row in block.begin .. block.end:
       for pos in b4:i64[add(row, 1)] .. b4:i64[add(row, 2)], ragged:
        for i0 in 0 .. 2:
         for i1 in 0 .. 3:
          b9[pos, i0, i1] = div(b3:f64[pos, i0, i1], 256:f64)
    stage
      for row in block.begin .. block.end:
       for pos in b4:i64[add(row, 1)] .. b4:i64[add(row, 2)], ragged:
        reduce partner in b4:i64[add(row, 1)] .. add(pos, 1), ragged:
         for i0 in 0 .. 2:
          for i1 in 0 .. 3:
           score = reduce_add(mul(b0:f64[pos, i0, i2], b1:f64[partner, i0, i2]) for i2 in 0 .. 3)
           gate = div(1:f64, add(1:f64, exp(neg(score))))
           b5[pos, i0, i1] = div(reduce_add(mul(mul(score, gate), b2:f64[partner, i0, i1])), 256:f64)
           pull = reduce_add(mul(b9:f64[pos, i0, i2], b2:f64[partner, i0, i2]) for i2 in 0 .. 3)
           slope = mul(gate, add(1:f64, mul(score, sub(1:f64, gate))))
           b6[pos, i0, i1] = reduce_add(mul(mul(pull, slope), b1:f64[partner, i0, i1]))
    stage
      for row in block.begin .. block.end:
       for pos in b4:i64[add(row, 1)] .. b4:i64[add(row, 2)], ragged:
        reduce partner in pos .. b4:i64[add(row, 2)], ragged:
         for i0 in 0 .. 2:
          for i1 in 0 .. 3:
           score = reduce_add(mul(b0:f64[partner, i0, i2], b1:f64[pos, i0, i2]) for i2 in 0 .. 3)
           gate = div(1:f64, add(1:f64, exp(neg(score))))
           pull = reduce_add(mul(b9:f64[partner, i0, i2], b2:f64[pos, i0, i2]) for i2 in 0 .. 3)
           slope = mul(gate, add(1:f64, mul(score, sub(1:f64, gate))))
           b7[pos, i0, i1] = reduce_add(mul(mul(pull, slope), b0:f64[partner, i0, i1]))
           b8[pos, i0, i1] = reduce_add(mul(mul(score, gate), b9:f64[partner, i0, i1]))
  return b5, b6, b7, b8)";

Reals attention(const std::vector<Reals>& qkv, const Integers& offsets) {
  Reals out(qkv[0].size());
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    for (int64_t query = 2 * offsets[row]; query < 2 * offsets[row + 1]; ++query) {
      for (int64_t key = query; key >= 2 * offsets[row]; key -= 2) {
        const double* q = &qkv[0][query * 3];
        const double score = std::inner_product(q, q + 3, &qkv[1][key * 3], 0.0);
        for (int j = 0; j < 3; ++j) out[query * 3 + j] += silu(score) / 256 * qkv[2][key * 3 + j];
      }
    }
  }
  return out;
}

TEST(Partners, HoldAttentionWithinRowsAndItsGradients) {
  const Integers offsets{0, 3, 3, 4, 9};
  const std::vector qkv{random_reals(54, 1), random_reals(54, 2), random_reals(54, 3)};
  const Reals gradient = random_reals(54, 4);
  std::vector<Reals> wanted{attention(qkv, offsets)};
  for (int operand = 0; operand < 3; ++operand) {
    Reals& slopes = wanted.emplace_back();
    for (int i = 0; i < 54; ++i) {
      const auto loss_at = [&](double step) {
        std::vector moved = qkv;
        moved[operand][i] += step;
        const Reals out = attention(moved, offsets);
        return std::inner_product(out.begin(), out.end(), gradient.begin(), 0.0);
      };
      slopes.push_back((loss_at(1e-5) - loss_at(-1e-5)) / 2e-5);
    }
  }
  std::vector<Array> inputs = map_each(concatenated(qkv, {gradient}), [](const Reals& values) {
    return array_of(values, {9, 2, 3});
  });
  inputs.push_back(array_of(concatenated(concatenated({0}, offsets), {9})));
  inputs.push_back(array_of(Integers(4)));
  expect_results(kAttention, inputs, wanted, 1e-11);
}

TEST(Partners, StayInTheirRow) {
  expect_invalid(kAttention, "add(pos, 1), ragged", "add(pos, 2), ragged", "may leave its row");
  expect_invalid(kAttention, "for pos",
                 "reduce pos in 0 .. s1, ragged: for partner in pos .. s1, ragged: for i5",
                 "bounds use a sequential variable");
}

// table[ids] += gradient; return table[ids]. Of repeated ids the last one wins, as in PyTorch. The
// table is returned too, to show what has become of it.
constexpr const char* kTableUpdate = R"(
  program(b0, b1, b2)
  b0: f64[s0, 2] updated
  b1: i64[s1] given
  b2: f64[s1, 2] given
  b3: f64[s1, 2] temporary
  b4: f64[s1, 2] exported
  kernel over s1 rows
    stage
      for row in block.begin .. block.end:
       check c0: and(le(0, b1:i64[row]), lt(b1:i64[row], s0))
  kernel over s1 rows
    stage after c0
      for row in block.begin .. block.end:
       for i0 in 0 .. 2:
        b3[row, i0] = add(b0:f64[b1:i64[row], i0], b2:f64[row, i0])
  kernel over 1 rows
    stage after c0
      ordered i1 in 0 .. s1:
       for i0 in 0 .. 2:
        b0[b1:i64[i1], i0] = b3:f64[i1, i0]
  kernel over s1 rows
    stage after c0
      for row in block.begin .. block.end:
       for i0 in 0 .. 2:
        b4[row, i0] = b0:f64[b1:i64[row], i0]
  return b4, b0)";

const Array kTable = array_of({0, 1, 2, 3, 4, 5, 6, 7}, {4, 2});
const Array kGradient = array_of({10, 20, 30, 40, 50, 60}, {3, 2});

TEST(UpdatedArgument, ChangesOnlyTheRowsThatAreNamed) {
  expect_results(kTableUpdate, {kTable, array_of(Integers{3, 1, 3}), kGradient},
                 {{56, 67, 32, 43, 56, 67}, {0, 1, 32, 43, 4, 5, 56, 67}}, 0);
}

TEST(UpdatedArgument, IsAsItWasAfterAFailedCheck) {
  Executable executable(parse(kTableUpdate), kInterpreter);
  ArrayHost host;
  host.arrays = {{0, kTable}, {1, array_of(Integers{3, 1, 4})}, {2, kGradient}};
  EXPECT_THAT([&] { executable.run(host, {}); }, throws<Error>("a check failed"));
  EXPECT_EQ(host.arrays.at(0).bytes, kTable.bytes);
}

TEST(UpdatedArgument, IsLeftToTheFallbackOfABackEndThatCannotUpdate) {
  Backend backend = cpu::kBackend;
  backend.name = "other";
  backend.capabilities.updates_in_place = false;
  backend.fallback = &cpu::kBackend;
  const Executable executable(parse(kTableUpdate), backend);
  EXPECT_EQ(executable.summarise(Integers{4, 3})[2].how(),
            "; by llvm, as other takes no kernel that updates an argument");
}

TEST(UpdatedArgument, IsWrittenOnlyWhereThatIsSafe) {
  expect_invalid(kTableUpdate, "updated", "given", "writes to a given tensor");
  expect_invalid(kTableUpdate, "return", "check c1: le(0, row) return", "may fail after an update");
  expect_invalid(kTableUpdate, "b3[row, i0] = add(b0:f64[b1:i64[row], i0],",
                 "b0[b1:i64[row], i0] = add(1:f64,", "two iterations may update one place");
  expect_invalid(kTableUpdate, "ordered i1 in", "for i1 in", "two iterations may update one place");
  expect_invalid(kTableUpdate, "ordered i1 in 0 .. s1:",
                 "ordered row in block.begin .. block.end: ordered i1 in 0 .. s1:",
                 "two blocks may update one place");
  expect_invalid(kTableUpdate, "= b3:f64[i1, i0]", "= b0:f64[0, i0]", "may have overwritten");
}

TEST(UpdatedArgument, IsScaledOnceInRowsShorterThanAVector) {
  Reals wanted(30);
  Integers bounds{0, 0};
  for (int i = 0; i < 30; ++i) wanted[i] = i < 3 ? 2 : 3;
  for (int row = 1; row <= 10; ++row) bounds.push_back(3 * row);
  bounds.push_back(30);
  expect_results(R"(
    program(b0, b1, b2)
    b0: f64[s1] updated
    b1: i64[s0 + 3] given
    b2: f64[s0] given
    kernel over s0 rows of s1 elements, bounds b1
      stage
        for row in block.begin .. block.end:
         for pos in b1:i64[add(row, 1)] .. b1:i64[add(row, 2)], ragged:
          b0[pos] = mul(b0:f64[pos], b2:f64[row])
    return b0)",
                 {array_of(Reals(30, 1), {30}), array_of(bounds),
                  array_of(concatenated({2.0}, Reals(9, 3)), {10})},
                 {wanted}, 0);
}

TEST(UpdatedArgument, IsReadBeforeItIsOverwritten) {
  // Fusing the first kernel with the last would move its load behind the update.
  expect_results(R"(
    program(b0)
    b0: f64[s0] updated
    b1: f64[s0] temporary
    b2: f64[s0] exported
    kernel over s0 rows
      stage
        for row in block.begin .. block.end:
         b1[row] = b0:f64[row]
    kernel over s0 rows
      stage
        for row in block.begin .. block.end:
         b0[row] = 1:f64
    kernel over s0 rows
      stage
        for row in block.begin .. block.end:
         b2[row] = add(b0:f64[row], b1:f64[row])
    return b2)",
                 {array_of({5, 7}, {2})}, {{6, 8}}, 0);
}

}  // namespace
}  // namespace serried::testing
