#include "backends/llvm/control_flow.h"

#include <llvm/IR/MDBuilder.h>

namespace serried::cpu {
namespace {

llvm::BasicBlock* block(Builder& b, const char* name) {
  return llvm::BasicBlock::Create(b.getContext(), name, b.GetInsertBlock()->getParent());
}

}  // namespace

void when(Builder& builder, llvm::Value* condition, Body body) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    if (known->isOne()) body();
    return;
  }
  llvm::BasicBlock* then = block(builder, "then");
  llvm::BasicBlock* after = block(builder, "after");
  builder.CreateCondBr(condition, then, after);
  builder.SetInsertPoint(then);
  body();
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
}

void count(Builder& builder, llvm::Value* begin, llvm::Value* end, int64_t step, LoopBody body) {
  when(builder, builder.CreateICmpSLT(begin, end),
       [&] { count_at_least_once(builder, begin, end, step, body); });
}

void count_at_least_once(Builder& builder, llvm::Value* begin, llvm::Value* end, int64_t step,
                         LoopBody body, std::optional<int64_t> trips) {
  // With a single iteration, the body sees a constant, and masks that depend on it fold away.
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(begin);
  const auto* last = llvm::dyn_cast<llvm::ConstantInt>(end);
  if (first != nullptr && last != nullptr) {
    trips = (last->getSExtValue() - first->getSExtValue() + step - 1) / step;
    if (trips <= 1) return body(begin);
  }
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* head = block(builder, "loop");
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  llvm::PHINode* at = builder.CreatePHI(builder.getInt64Ty(), 2);
  at->addIncoming(begin, before);
  body(at);
  llvm::Value* next = builder.CreateNSWAdd(at, builder.getInt64(step));
  at->addIncoming(next, builder.GetInsertBlock());
  llvm::BasicBlock* done = block(builder, "done");
  llvm::MDNode* weights = nullptr;
  if (trips) {
    const auto repeats = static_cast<uint32_t>(std::clamp<int64_t>(*trips - 1, 1, 1 << 16));
    weights = llvm::MDBuilder(builder.getContext()).createBranchWeights(repeats, 1);
  }
  builder.CreateCondBr(builder.CreateICmpSLT(next, end), head, done, weights);
  builder.SetInsertPoint(done);
}

}  // namespace serried::cpu
