#pragma once

#include <optional>

#include "backends/llvm/tile.h"

namespace serried::cpu {

using Body = llvm::function_ref<void()>;
using LoopBody = llvm::function_ref<void(llvm::Value* at)>;

/// Emits `if (condition) body()`.
void when(Builder& builder, llvm::Value* condition, Body body);

/// Emits `for (at = begin; at < end; at += step) body(at)`.
void count(Builder& builder, llvm::Value* begin, llvm::Value* end, int64_t step, LoopBody body);

/// Like `count`, but runs the first iteration without a test. LLVM gives registers to the loops
/// that it expects to run most, and takes all to be equally long unless it is told their `trips`.
void count_at_least_once(Builder& builder, llvm::Value* begin, llvm::Value* end, int64_t step,
                         LoopBody body, std::optional<int64_t> trips = std::nullopt);

}  // namespace serried::cpu
