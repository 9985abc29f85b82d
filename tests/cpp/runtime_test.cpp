#include <numeric>
#include <random>
#include <thread>

#include "backends/shared_code.h"
#include "harness.h"
#include "runtime/algorithms/group_by.h"
#include "runtime/blocks.h"

namespace serried::testing {
namespace {

Workers threads(int count) {
  return {count, [](int parts, Workers::Body body, void* context) {
            std::vector<std::jthread> running;
            running.reserve(parts);
            for (int part = 0; part < parts; ++part)
              running.emplace_back(body, part, part + 1, context);
          }};
}

View view_of(std::vector<int64_t>& values) {
  return {reinterpret_cast<std::byte*>(values.data()), {std::ssize(values)}, {1}};
}

TEST(SharedCode, IsFreedOnceNobodyHoldsItAndOthersHaveBeenMade) {
  SharedCode<int> code;
  const auto held = code.get("held", 1);
  const std::weak_ptr<const int> dropped = code.get("dropped", 2);
  EXPECT_EQ(*code.get("dropped", 3), 2);
  for (int other = 0; other < 256; ++other) code.get(std::to_string(other), other);
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(code.get("held", 4), held);
}

void expect_stable_sort(std::vector<int64_t> keys, int64_t rows) {
  const auto row_of = [&](int64_t element) { return (keys[element] + rows) % rows; };
  std::vector<int64_t> wanted_order(keys.size());
  std::iota(wanted_order.begin(), wanted_order.end(), 0);
  std::ranges::stable_sort(wanted_order, {}, row_of);
  std::vector<int64_t> wanted_bounds(rows + 3);
  for (const int64_t element : wanted_order) ++wanted_bounds[row_of(element) + 2];
  std::partial_sum(wanted_bounds.begin(), wanted_bounds.end(), wanted_bounds.begin());

  for (const int count : {1, 2, 7}) {
    std::vector<int64_t> bounds(rows + 3, -1);
    std::vector<int64_t> order(keys.size(), -1);
    group_by(view_of(keys), DType::I64, bounds, order.data(), threads(count));
    EXPECT_EQ(bounds, wanted_bounds);
    EXPECT_EQ(order, wanted_order);
    std::vector<int32_t> narrow(keys.size(), -1);
    group_by(view_of(keys), DType::I64, bounds, narrow.data(), threads(count));
    EXPECT_TRUE(std::ranges::equal(narrow, wanted_order));
  }
}

TEST(GroupBy, IsAStableSort) {
  std::mt19937 random(0);
  for (const int64_t rows : {1, 5, 513, 3000, 500'000, 1'100'000}) {
    std::vector<int64_t> keys(200'000);
    for (int64_t& key : keys) key = std::uniform_int_distribution(-rows, rows - 1)(random);
    expect_stable_sort(keys, rows);
    for (int64_t& key : keys) key = (key + rows) % rows;
    std::ranges::sort(keys);
    expect_stable_sort(keys, rows);
    std::ranges::rotate(keys, keys.begin() + 100'000);  // each half is sorted
    expect_stable_sort(keys, rows);
  }
  expect_stable_sort({}, 4);
}

TEST(Blocks, ShareWorkByElementsAndLeaveNoRowOut) {
  // A thousand long rows, and then many empty ones.
  constexpr int64_t kRows = 50'000;
  std::vector<int64_t> bounds(kRows + 3);
  for (int64_t row = 0; row <= kRows; ++row)
    bounds[row + 2] = std::min<int64_t>(row + 1, 1000) * 500;
  const Kernel kernel{kRows, Partition{0, std::nullopt, bounds.back(), true}, {}, {}};
  const Blocks blocks(kernel, {}, std::array{view_of(bounds)});
  int64_t next_row = 0;
  for (int64_t number = 0; number < blocks.count(); ++number) {
    const Block block = blocks[number];
    EXPECT_EQ(std::exchange(next_row, block.end), block.begin);
    EXPECT_LE(block.end_position - block.first_position, 16'384 + 500);  // a block and a row
  }
  EXPECT_EQ(next_row, kRows);
}

TEST(Blocks, GiveEachLongRowABlockOfItsOwn) {
  std::vector<int64_t> bounds{0, 0, 900'000, 900'005, 900'010, 2'000'000, 3'000'000, 3'000'007};
  const Kernel kernel{5, Partition{0, std::nullopt, bounds.back(), false}, {}, {}, LongRowPlan{}};
  const Blocks blocks(kernel, {}, std::array{view_of(bounds)});
  std::vector<int64_t> shared;
  for (int64_t number = 0; number < blocks.count(); ++number) {
    if (blocks.pieces_of(blocks[number]) > 0) shared.push_back(blocks[number].begin);
  }
  EXPECT_THAT(shared, ::testing::ElementsAre(0, 3, 4));
}

TEST(Workers, ThrowWhatTheFirstTaskToFailDid) {
  const auto task = [](int64_t number) {
    if (number >= 40) throw Error(fmt::format("task {}.", number));
  };
  for (const int count : {1, 2, 7}) {
    EXPECT_THAT([&] { for_each_task(threads(count), 100, task); }, throws<Error>("task 40."));
  }
}

}  // namespace
}  // namespace serried::testing
