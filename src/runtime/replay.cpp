#include "runtime/replay.h"

#include "runtime/memory.h"

namespace serried {
namespace {

constexpr int64_t kMostBytes = 1 << 20;  // which each thread keeps

}  // namespace

void Replay::add_temporary(BufferId buffer, int64_t bytes) {
  temporaries_.emplace_back(buffer, bytes_);
  bytes_ += std::min(bytes, kMostBytes) / kCacheLine * kCacheLine + kCacheLine;
  if (bytes_ > kMostBytes) give_up();
}

bool Replay::run(std::span<std::byte*> addresses) const {
  thread_local const Memory arena = allocate_bytes(kMostBytes);
  thread_local std::vector<std::byte*> buffers;
  for (const auto& [buffer, start] : temporaries_) addresses[buffer] = arena.get() + start;
  for (const auto& [call, block] : launches_) {
    buffers.clear();
    for (const BufferId buffer : call.buffers) buffers.push_back(addresses[buffer]);
    if (call.function(buffers.data(), call.arguments.data(), block, kAlone)) return false;
  }
  return true;
}

}  // namespace serried
