#include "runtime/replay.h"

#include <atomic>

#include "cost/tasks.h"
#include "runtime/memory.h"

namespace serried {

void Replay::add_temporary(BufferId buffer, int64_t bytes) {
  temporaries_.emplace_back(buffer, bytes_);
  bytes_ += std::min(bytes, task_size::kMostReplayedBytes) / kCacheLine * kCacheLine + kCacheLine;
  if (bytes_ > task_size::kMostReplayedBytes) give_up();
}

void Replay::add_kernel(std::vector<CpuCode::Call> stages, const Blocks& blocks) {
  if (blocks.count() > task_size::kMostReplayedBlocks) return give_up();
  work_ += blocks.work();
  size_ += stages.size() + blocks.count();
  Launch& launch = launches_.emplace_back(Launch{std::move(stages), {}, operands_.size()});
  for (int64_t number = 0; number < blocks.count(); ++number)
    launch.blocks.push_back(blocks[number]);
  for (const CpuCode::Call& call : launch.stages)
    operands_.insert(operands_.end(), call.buffers.begin(), call.buffers.end());
}

bool Replay::Launch::passes(std::byte** operands, const Block& block) const {
  operands += first_operand;
  for (const CpuCode::Call& call : stages) {
    if (call.function(operands, call.arguments.data(), block, kSingleThread)) return false;
    operands += call.buffers.size();
  }
  return true;
}

bool Replay::is_brief() const { return work_ <= task_size::kBriefWork; }

bool Replay::run(std::span<std::byte*> addresses, const Workers& workers) const {
  struct Room {
    Memory arena;
    int64_t bytes = 0;
    std::vector<std::byte*> operands;
  };
  thread_local Room of_thread;
  // A local reference avoids a thread-local lookup at each use.
  Room& room = of_thread;
  if (room.bytes < bytes_) {
    room.arena = allocate_bytes(bytes_);
    room.bytes = bytes_;
  }
  for (const auto& [buffer, start] : temporaries_) addresses[buffer] = room.arena.get() + start;
  if (room.operands.size() < operands_.size()) room.operands.resize(operands_.size());
  std::byte** const operands = room.operands.data();
  std::ranges::transform(operands_, operands, [&](BufferId buffer) { return addresses[buffer]; });
  return std::ranges::all_of(launches_, [&](const Launch& launch) {
    if (launch.blocks.size() == 1) return launch.passes(operands, launch.blocks[0]);
    std::atomic<bool> has_passed = true;
    for_each_task(workers, std::ssize(launch.blocks), [&](int64_t number) {
      if (!launch.passes(operands, launch.blocks[number])) has_passed = false;
    });
    return has_passed.load();
  });
}

}  // namespace serried
