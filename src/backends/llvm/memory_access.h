#pragma once

#include <map>

#include "backends/llvm/tile.h"

namespace serried::cpu {

/// A load may span this many times the elements that it needs, and shuffle those out.
constexpr int kMostSpread = 4;

/// Where the lanes of a load or a store go.
struct Access {
  llvm::Type* element;
  llvm::Value* base;  // the pointer for the first lane, but for the irregular part
  VariableSet along;
  std::map<VariableId, int64_t> steps;
  llvm::Value* irregular;  // further offsets, or null
  VariableSet irregular_along;
  llvm::Value* guard = nullptr;  // of a load
  VariableSet guard_along = 0;
};

/// Moves a tile to or from memory in as few pieces as it lies in. No lane that is out of range, or
/// whose guard is false, touches its address; a load gives zero there.
llvm::Value* emit_load(Builder& builder, const Tile& tile, const Access& access);
/// Each lane lies apart, and is the start of a record: loads it in one piece, and gives its fields.
std::vector<llvm::Value*> emit_record_load(Builder& builder, const Tile& tile, const Access& access,
                                           int fields);
void emit_store(Builder& builder, const Tile& tile, const Access& access, llvm::Value* value,
                bool streams);

/// Numbered as LLVM's degrees of locality.
enum class Cache : uint8_t { Second = 2, First = 3 };
/// Asks for `bytes` that start `ahead` of the pointer. They need not exist.
void emit_prefetch(Builder& builder, llvm::Value* pointer, int64_t ahead, int64_t bytes,
                   Cache into);

}  // namespace serried::cpu
