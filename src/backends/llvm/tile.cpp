#include "backends/llvm/tile.h"

#include <llvm/IR/MDBuilder.h>

#include <bit>
#include <numeric>
#include <ranges>

#include "core/algorithm.h"

namespace serried::cpu {

Tile::Axis& Tile::axis(VariableId variable) {
  return *std::ranges::find(axes, variable, &Axis::variable);
}

VariableSet Tile::masked() const {
  VariableSet some = 0;
  for (const Axis& axis : axes) some |= axis.remaining != nullptr ? bit_of(axis.variable) : 0;
  return some;
}

int Tile::lanes(VariableSet along) const {
  int count = 1;
  for (const Axis& axis : axes) count *= (along & bit_of(axis.variable)) != 0 ? axis.lanes : 1;
  return count;
}

llvm::Type* Tile::type(llvm::Type* element, VariableSet along) const {
  if (along == 0) return element;
  return llvm::FixedVectorType::get(element, std::bit_ceil(static_cast<unsigned>(lanes(along))));
}

int Tile::coordinate(VariableSet along, int lane, VariableId variable) const {
  for (const Axis& axis : std::views::reverse(axes)) {
    if ((along & bit_of(axis.variable)) == 0) continue;
    if (axis.variable == variable) return lane % axis.lanes;
    lane /= axis.lanes;
  }
  return 0;
}

int Tile::projected(VariableSet along, int lane, VariableSet onto) const {
  int result = 0;
  for (const Axis& axis : axes) {
    if ((onto & bit_of(axis.variable)) == 0) continue;
    result = result * axis.lanes + coordinate(along, lane, axis.variable);
  }
  return result;
}

llvm::Value* Tile::shuffled(llvm::Value* a, llvm::Value* b, std::vector<int> picks) const {
  picks.resize(std::bit_ceil(picks.size()), llvm::PoisonMaskElem);
  return builder_.CreateShuffleVector(a, b != nullptr ? b : llvm::PoisonValue::get(a->getType()),
                                      picks);
}

llvm::Value* Tile::without_poison(llvm::Value* value, VariableSet along) const {
  if (along == 0) return value;
  std::vector<int> picks(std::bit_ceil(static_cast<unsigned>(lanes(along))));
  std::iota(picks.begin(), picks.begin() + lanes(along), 0);
  return exactly(value, picks);
}

llvm::Value* Tile::exactly(llvm::Value* value, const std::vector<int>& picks) const {
  return builder_.CreateShuffleVector(value, picks);
}

llvm::Value* Tile::broadcast(llvm::Value* value, VariableSet from, VariableSet to) const {
  if (from == to) return value;
  if (from == 0)
    return builder_.CreateVectorSplat(std::bit_ceil(static_cast<unsigned>(lanes(to))), value);
  std::vector<int> picks(lanes(to));
  for (int lane = 0; lane < count_of(picks); ++lane) picks[lane] = projected(to, lane, from);
  return shuffled(value, nullptr, picks);
}

llvm::Value* Tile::iota(VariableId variable) {
  std::vector<uint64_t> steps(std::bit_ceil(static_cast<unsigned>(axis(variable).lanes)));
  std::iota(steps.begin(), steps.end(), 0);
  return builder_.CreateAdd(broadcast(axis(variable).start, 0, bit_of(variable)),
                            llvm::ConstantDataVector::get(builder_.getContext(), steps));
}

llvm::Value* Tile::mask(VariableSet along) const {
  llvm::Value* all = nullptr;
  for (const Axis& axis : axes) {
    if (axis.remaining == nullptr || (along & bit_of(axis.variable)) == 0) continue;
    std::vector<uint32_t> places(std::bit_ceil(static_cast<unsigned>(lanes(along))));
    for (int lane = 0; lane < count_of(places); ++lane)
      places[lane] = coordinate(along, lane, axis.variable);
    llvm::Value* in_range =
        builder_.CreateICmpSLT(llvm::ConstantDataVector::get(builder_.getContext(), places),
                               broadcast(axis.remaining, 0, along));
    all = all == nullptr ? in_range : builder_.CreateAnd(all, in_range);
  }
  return all;
}

llvm::Value* Tile::folded(
    llvm::Value* value, VariableSet along, VariableSet reduced, llvm::Constant* identity,
    llvm::function_ref<llvm::Value*(llvm::Value*, llvm::Value*)> combine) const {
  // While an axis is reduced, the lanes form an array [outside][left][inside]. Each step combines
  // the lower half of the middle axis with the upper half. If `left` is odd, the entry without a
  // partner is combined with the identity, which the shuffle takes from `filler`.
  int outside = 1;
  for (const Axis& axis : axes) {
    if ((along & bit_of(axis.variable)) == 0) continue;
    along &= ~bit_of(axis.variable);
    if ((reduced & bit_of(axis.variable)) == 0) {
      outside *= axis.lanes;
      continue;
    }
    const int inside = lanes(along);
    for (int left = axis.lanes; left > 1; left = (left + 1) / 2) {
      const int half = (left + 1) / 2;
      const auto count = llvm::cast<llvm::FixedVectorType>(value->getType())->getElementCount();
      std::vector<int> low;
      std::vector<int> high;
      for (int lane = 0; lane < outside * half * inside; ++lane) {
        const int within = lane % (half * inside);
        low.push_back(lane / (half * inside) * left * inside + within);
        const bool has_partner = within + half * inside < left * inside;
        high.push_back(has_partner ? low.back() + half * inside
                                   : static_cast<int>(count.getFixedValue()));
      }
      llvm::Value* filler = llvm::ConstantVector::getSplat(count, identity);
      llvm::Value* first = shuffled(value, filler, low);
      value = combine(first, shuffled(value, filler, high));
    }
  }
  return value;
}

llvm::Value* with_slow_path(Builder& builder, llvm::Value* rare, llvm::Value* usual,
                            llvm::function_ref<llvm::Value*()> slow_path) {
  llvm::BasicBlock* before = builder.GetInsertBlock();
  auto* slow = llvm::BasicBlock::Create(builder.getContext(), "rare", before->getParent());
  auto* after = llvm::BasicBlock::Create(builder.getContext(), "after", before->getParent());
  builder.CreateCondBr(rare->getType()->isVectorTy() ? builder.CreateOrReduce(rare) : rare, slow,
                       after, llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(slow);
  llvm::Value* other = slow_path();
  llvm::BasicBlock* slow_end = builder.GetInsertBlock();
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
  llvm::PHINode* result = builder.CreatePHI(usual->getType(), 2);
  result->addIncoming(usual, before);
  result->addIncoming(other, slow_end);
  return result;
}

llvm::AllocaInst* local(Builder& builder, llvm::Type* type) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return Builder(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace serried::cpu
