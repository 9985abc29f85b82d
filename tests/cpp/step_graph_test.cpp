#include "compiler/loop_passes/step_graph.h"

#include <gtest/gtest.h>

#include <random>

#include "core/algorithm.h"

namespace serried {
namespace {

constexpr int kSteps = 40;

/// Step i writes buffer i, and reads some earlier ones.
Program random_program(std::mt19937& random) {
  Program program;
  for (int step = 0; step < kSteps; ++step) {
    AlgorithmCall call{
        Algorithm::Compact, {}, {program.add_buffer({Storage::Temporary, DType::I64, {}})}, {}};
    for (unsigned count = step > 0 ? random() % 3 : 0; count > 0; --count)
      call.operands.push_back(static_cast<int>(random() % step));
    program.steps.emplace_back(call);
  }
  return program;
}

/// By a search of the whole graph.
bool has_detour(const StepGraph& graph, int from, int to) {
  std::set<int> reached{from};
  for (int round = 0; round < kSteps; ++round) {
    for (int step = 0; step < kSteps; ++step) {
      for (const BufferId read : graph.footprint(step).reads) {
        const int source = graph.group_of(read);
        if (!reached.contains(source)) continue;
        if (graph.group_of(step) != to) reached.insert(graph.group_of(step));
        if (graph.group_of(step) == to && source != from) return true;
      }
    }
  }
  return false;
}

TEST(StepGraph, FindsEveryDetourHoweverGroupsAreUnited) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 30; ++trial) {
    StepGraph graph(random_program(random));
    for (int attempt = 0; attempt < kSteps; ++attempt) {
      const int a = graph.group_of(static_cast<int>(random() % kSteps));
      const int b = graph.group_of(static_cast<int>(random() % kSteps));
      if (a == b) continue;
      ASSERT_EQ(graph.are_held_apart(a, b), has_detour(graph, a, b) || has_detour(graph, b, a));
      if (!graph.are_held_apart(a, b)) graph.unite(a, b);
    }
    const std::vector<int> order = graph.schedule();
    for (int step = 0; step < kSteps; ++step) {
      ASSERT_TRUE(contains(order, graph.group_of(step)));
      for (const BufferId read : graph.footprint(step).reads)
        EXPECT_LE(place_of(graph.group_of(read), order), place_of(graph.group_of(step), order));
    }
  }
}

}  // namespace
}  // namespace serried
