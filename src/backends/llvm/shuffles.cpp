#include "backends/llvm/shuffles.h"

#include <numeric>

#include "core/algorithm.h"

namespace serried::cpu {
namespace {

template <class Pick>
llvm::Value* shuffled(Builder& builder, llvm::Value* a, llvm::Value* b, int lanes, Pick pick) {
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = pick(lane);
  return builder.CreateShuffleVector(a, b, picks);
}

}  // namespace

int lanes_of(llvm::Value* x) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

std::vector<int> run_of(int first, int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return lanes;
}

// Each round swaps the two off-diagonal blocks within every square of twice their size.
void transpose(Builder& builder, std::vector<llvm::Value*>& square) {
  const int lanes = count_of(square);
  for (int block = lanes / 2; block > 0; block /= 2) {
    for (int row = 0; row < lanes; ++row) {
      if ((row & block) != 0) continue;
      llvm::Value* upper = square[row];
      llvm::Value* lower = square[row + block];
      for (const int shift : {0, block}) {
        square[row + shift] = shuffled(builder, upper, lower, lanes, [&](int lane) {
          return ((lane & block) != 0 ? lanes + lane - block : lane) + shift;
        });
      }
    }
  }
}

// Each round halves the `run` of lanes that belong to one sum. While there are several vectors, two
// share one result, so that no lane is idle.
llvm::Value* sums_of_lanes(Builder& builder, std::vector<llvm::Value*> vectors) {
  for (int run = lanes_of(vectors[0]) / 2; run > 0; run /= 2) {
    const int lanes = lanes_of(vectors[0]) / (vectors.size() > 1 ? 1 : 2);
    std::vector<llvm::Value*> halved;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const auto half = [&](int shift) {
        return shuffled(builder, vectors[i], vectors[std::min(i + 1, vectors.size() - 1)], lanes,
                        [&](int lane) { return lane / run * 2 * run + lane % run + shift; });
      };
      llvm::Value* low = half(0);
      halved.push_back(builder.CreateFAdd(low, half(run)));
    }
    vectors = std::move(halved);
  }
  return vectors[0];
}

}  // namespace serried::cpu
