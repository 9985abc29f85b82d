#include "runtime/replay.h"

#include "cost/tasks.h"
#include "runtime/memory.h"

namespace serried {

void Replay::add_temporary(BufferId buffer, int64_t bytes) {
  temporaries_.emplace_back(buffer, bytes_);
  bytes_ += std::min(bytes, task_size::kMostReplayedBytes) / kCacheLine * kCacheLine + kCacheLine;
  if (bytes_ > task_size::kMostReplayedBytes) give_up();
}

void Replay::add_stage(CpuCode::Call call, const Block& block) {
  operands_.insert(operands_.end(), call.buffers.begin(), call.buffers.end());
  launches_.push_back({std::move(call), block});
}

bool Replay::is_brief() const { return work_ <= task_size::kBriefWork; }

bool Replay::run(std::span<std::byte*> addresses) const {
  struct Room {
    Memory arena = allocate_bytes(task_size::kMostReplayedBytes);
    std::vector<std::byte*> operands;
  };
  thread_local Room of_thread;
  // A local reference avoids a thread-local lookup at each use.
  Room& room = of_thread;
  for (const auto& [buffer, start] : temporaries_) addresses[buffer] = room.arena.get() + start;
  if (room.operands.size() < operands_.size()) room.operands.resize(operands_.size());
  std::byte** next = room.operands.data();
  std::ranges::transform(operands_, next, [&](BufferId buffer) { return addresses[buffer]; });
  for (const auto& [call, block] : launches_) {
    if (call.function(next, call.arguments.data(), block, kSingleThread)) return false;
    next += call.buffers.size();
  }
  return true;
}

}  // namespace serried
