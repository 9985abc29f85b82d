// Random graphs of products, gathers, sums and views give the same values with `rewrite_products`
// as without it. The data are small whole numbers, so every order is exact. The sizes of a call
// differ from the examples, and some values are NaN or infinite.

#include <cmath>
#include <random>

#include "backends/selection.h"
#include "graph/printer.h"
#include "harness.h"
#include "operators/products.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/segments.h"

namespace serried::testing {
namespace {

using enum ScalarOp;

class RandomProgram {
 public:
  RandomProgram(int seed, bool is_wide) : chance_(seed), is_wide_(is_wide) {
    const int64_t rows = one_of<int64_t>({0, 1, 3, 7, 19});
    sizes_ = {rows, rows == 0 ? 0 : one_of<int64_t>({0, 1, 2, 9, 26})};
    has_skipped_zeros = sizes_[1] == 0;  // an empty sum is one
    source_ = positions();
    target_ = positions();
    values_ = {floats({rows_, width()}), floats({edges_, width()})};
    for (int steps = 2 + below(5); steps > 0; --steps) {
      const Value next = step(pick());
      if (next.rank() > 0 && next.rank() < 5 && count_in_call(next.shape()) < 4000)
        values_.push_back(next);
    }
    returns(values_.back());
    if (below(4) == 0) returns(pick());
  }

  Graph graph;
  std::vector<Array> arguments;
  bool has_skipped_zeros = false;  // which hide a NaN that they are multiplied by

 private:
  int below(int64_t count) { return static_cast<int>(chance_() % count); }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(count_of(choices))];
  }
  Value pick() { return below(4) > 0 ? values_.back() : one_of(values_); }
  Size width() { return is_wide_ ? one_of<int>({3, 8, 17, 40}) : one_of<int>({1, 2, 3, 4, 6}); }
  int64_t count_in_call(const Shape& shape) const { return product(shape).evaluate(sizes_); }

  Value argument(const Type& type, const std::function<double()>& draw,
                 std::optional<int> nonzeros = std::nullopt) {
    const int bytes = bytes_of(type.dtype);
    Array& array =
        arguments.emplace_back(type.dtype, evaluate(type.shape, sizes_),
                               std::vector<std::byte>(count_in_call(type.shape) * bytes));
    for (size_t at = 0; at < array.bytes.size(); at += bytes)
      Scalar::of_real(draw()).cast(type.dtype).store(&array.bytes[at]);
    return input(graph, type, false, {nonzeros});
  }

  Value floats(const Shape& shape) {
    const int64_t rarity = below(5) == 0 ? count_in_call(shape) + 1 : 1'000'000'000;
    return argument({dtype_, shape}, [&] {
      return below(rarity) == 0 ? one_of<double>({NAN, INFINITY}) : below(5) - 2;
    });
  }

  Value positions() {
    const Value index = argument({DType::I64, {edges_}}, [&] { return below(sizes_[0]); });
    return checked_position(index, rows_, Negative::Wraps);
  }

  Rows partition() {
    const bool covers = below(2) == 0;
    has_skipped_zeros |= !covers;
    int64_t left = sizes_[1];
    int64_t rows = sizes_[0];
    const Value lengths = argument({DType::I64, {rows_}}, [&] {
      const int64_t length = --rows == 0 && covers ? left : below(left / 2 + 1);
      left -= length;
      return length;
    });
    return Rows::from_lengths(lengths, edges_, covers);
  }

  Value on_edges(const Shape& features) {
    if (below(2) == 0) return floats(concatenated({edges_}, features));
    return gathered(floats(concatenated({rows_}, features)));
  }

  Value gathered(Value x, bool is_paired = false) {
    if (below(4) == 0) return spread_rows(x, partition());
    const Value index = one_of<Value>({*source_, *target_});
    return gather(
        x, rows_at(x.shape(),
                   is_paired ? concat({unsqueeze(index, 1), unsqueeze(*source_, 1)}, 1) : index));
  }

  Value summed(Value x) {
    if (below(3) == 0) return reduce_rows(x, partition(), Add);
    const Shape shape = with_replaced(x.shape(), 0, rows_);
    return scatter(x, rows_at(shape, one_of<Value>({*source_, *target_})), shape, Add);
  }

  Value like(Value x) {
    const Shape features = from_nth(x.shape(), 1);
    return x.extent(0) == edges_ ? on_edges(features) : floats(x.shape());
  }

  Value times_matrix(Value x) {
    const Shape shape{x.shape().back(), width()};
    if (!is_wide_ || below(4) > 0 || !shape[0].as_constant())
      return matmul(x,
                    below(2) == 0 ? floats(shape) : permute(floats({shape[1], shape[0]}), {1, 0}));
    has_skipped_zeros = true;
    const int rarity = one_of<int>({1, 20});
    return matmul(
        x, argument({dtype_, shape}, [&] { return below(rarity) == 0 ? below(3) + 1 : 0; }, 1));
  }

  /// A vector for each edge, times a matrix for that edge.
  Value times_own_matrix(Value x) {
    const Shape each{x.extent(1), width()};
    Value weights = below(2) == 0 ? on_edges({width()}) : one_hot();
    weights = reshape(matmul(weights, floats({weights.extent(1), product(each)})),
                      concatenated({edges_}, each));
    return reshape(matmul(unsqueeze(x, 1), below(2) == 0 ? weights : on_edges(each)),
                   {edges_, each[1]});
  }

  Value one_hot() {
    has_skipped_zeros = true;
    const Value kinds = argument({DType::I64, {edges_}}, [&] { return below(5) - 1; });
    return cast(eq(unsqueeze(kinds, 1), iota(graph, {edges_, 3}, 1)), dtype_);
  }

  Value viewed(Value x) {
    const int axis = below(x.rank());
    const int64_t extent = x.extent(axis).as_constant().value_or(0);
    Shape shape = x.shape();
    Axes order = axes_from(0, x.rank());
    switch (below(5)) {
      case 0: return unsqueeze(x, 1 + below(x.rank()));
      case 1: return extent > 1 ? slice(x, axis, below(2), extent - 1) : -x;
      case 2: std::swap(order[axis], order.back()); return permute(x, order);
      case 3:
        if (extent == 0 || extent % 2 != 0) return x;
        shape[axis] = extent / 2;
        shape.insert(shape.begin() + axis + below(2), 2);
        return reshape(x, shape);
      default:
        if (axis + 1 == x.rank()) return x;
        shape[axis] = shape[axis] * shape[axis + 1];
        shape.erase(shape.begin() + axis + 1);
        return reshape(x, shape);
    }
  }

  Value step(Value x) {
    const bool is_on_edges = x.extent(0) == edges_;
    const bool is_matrix = x.rank() == 2;
    switch (below(16)) {
      case 0:
      case 1:
      case 2:
        return is_on_edges ? summed(x) : x.extent(0) == rows_ ? gathered(x, below(4) == 0) : x;
      case 3: return viewed(viewed(x));
      case 4: return x.rank() > 1 ? concat({x, like(x)}, x.rank() - 1) : x;
      case 5: return below(2) == 0 ? x - like(x) : x + floats({x.shape().back()});
      case 6: return is_on_edges ? x * down_axis_0(floats({edges_}), x) : x * like(x);
      case 7: return reduce(x, Add, {below(x.rank())});
      case 8: return is_matrix && is_on_edges ? times_own_matrix(x) : x;
      case 9:
        return is_matrix && is_on_edges ? unsqueeze(x, 2) * unsqueeze(on_edges({width()}), 1) : x;
      case 10:
        if (!is_matrix || !is_on_edges) return x;
        return matmul(permute(below(4) == 0 ? one_hot() : on_edges({width()}), {1, 0}), x);
      default:
        return times_matrix(x.extent(0) == rows_ && x.rank() > 1 && below(2) == 0 ? gathered(x)
                                                                                  : x);
    }
  }

  std::mt19937 chance_;
  bool is_wide_;
  DType dtype_ = below(3) == 0 ? DType::F64 : DType::F32;
  Size rows_ = graph.add_symbol(one_of<int64_t>({10, 10, 1000, 1'000'000}));
  Size edges_ = graph.add_symbol(100'000);
  std::vector<int64_t> sizes_;  // of the call
  std::optional<Value> source_;
  std::optional<Value> target_;
  Values values_;
};

/// Gives the number of rewrites.
size_t compare(int seed, bool is_wide, const Backend& backend) {
  const RandomProgram random(seed, is_wide);
  const auto wanted =
      run(compile(random.graph, {.multiplies_matrices = false}), kInterpreter, random.arguments);
  Program program = compile(random.graph, backend.capabilities);
  const size_t rewrites = program.rewrites.size();
  const auto got = run(std::move(program), backend, random.arguments);
  for (size_t result = 0; result < got.size(); ++result) {
    EXPECT_EQ(got[result].shape, wanted[result].shape);
    for (int64_t at = 0; at < element_count(got[result].shape); ++at) {
      const double ours = got[result][at].real();
      const double plain = wanted[result][at].real();
      // A whole number past 2^24 may be rounded.
      if (std::isfinite(plain) ? std::abs(ours - plain) <= 1e-6 * std::abs(plain)
                               : !std::isfinite(ours) || random.has_skipped_zeros)
        continue;
      ADD_FAILURE() << fmt::format("seed {}: element {} of result {} is {}, not {}\n{}", seed, at,
                                   result, ours, plain, to_string(random.graph));
      return rewrites;
    }
  }
  return rewrites;
}

void compare_many(int count, bool is_wide, const Backend& backend) {
  int rewritten = 0;
  const int first = ::testing::UnitTest::GetInstance()->random_seed() * count *
                    static_cast<int>(GTEST_FLAG_GET(shuffle));
  for (int seed = first; seed < first + count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_NO_THROW(rewritten += compare(seed, is_wide, backend) > 0 ? 1 : 0);
  }
  EXPECT_GT(rewritten, count / 5);
}

// With --gtest_shuffle and --gtest_repeat, each round takes other seeds.
TEST(RandomProducts, InTheInterpreter) { compare_many(1500, false, kInterpreter); }
TEST(RandomProducts, InRegisterTiles) { compare_many(60, true, backend_named("llvm")); }

}  // namespace
}  // namespace serried::testing
