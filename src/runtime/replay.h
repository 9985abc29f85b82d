#pragma once

#include "runtime/stage_code.h"

namespace serried {

/// A recording of one small call, as a list of stage functions and their arguments. It can be run
/// again on other tensors of the same shapes and strides, and skips all of the runtime's planning.
class Replay {
 public:
  /// False once the recorded call has done something that a replay cannot repeat, such as a step
  /// that depends on data, or a kernel that is worth sharing among threads.
  bool is_possible() const { return is_possible_; }
  void give_up() { is_possible_ = false; }
  void add_temporary(BufferId buffer, int64_t bytes);
  void add_stage(CpuCode::Call call, const Block& block);
  /// Adds a kernel's `Blocks::work`, an estimate of the values that it touches, for `is_brief`.
  void add_work(int64_t work) { work_ += work; }

  size_t launches() const { return launches_.size(); }
  /// Whether the replay is expected to take only a few microseconds.
  bool is_brief() const;

  /// `addresses` is indexed by BufferId. The caller fills in the host's buffers, and this fills in
  /// the temporaries. Returns false if a check failed; an ordinary run then reports the error.
  bool run(std::span<std::byte*> addresses) const;

 private:
  struct Launch {
    CpuCode::Call call;
    Block block;
  };

  bool is_possible_ = true;
  std::vector<Launch> launches_;
  std::vector<std::pair<BufferId, int64_t>> temporaries_;  // with their offsets in the arena
  int64_t bytes_ = 0;
  int64_t work_ = 0;
  std::vector<BufferId> operands_;  // the buffers of all launches, concatenated
};

}  // namespace serried
