#pragma once

#include "runtime/stage_code.h"

namespace serried {

/// What one small call did, as a list of functions and their arguments. It can be run again on
/// other tensors of the same shapes and strides, with none of the planning.
class Replay {
 public:
  /// False once the call has done anything that depends on data, or is worth sharing among threads.
  bool is_possible() const { return is_possible_; }
  void give_up() { is_possible_ = false; }
  void add_temporary(BufferId buffer, int64_t bytes);
  void add_stage(CpuCode::Call call, const Block& block);
  /// Counts values that a kernel touches, or at least many of them.
  void add_work(int64_t work) { work_ += work; }

  size_t launches() const { return launches_.size(); }
  /// Whether it takes no more than some microseconds.
  bool is_brief() const;

  /// `addresses` are by buffer, and hold those of the host's. False if a check failed, which an
  /// ordinary run will report.
  bool run(std::span<std::byte*> addresses) const;

 private:
  struct Launch {
    CpuCode::Call call;
    Block block;
  };

  bool is_possible_ = true;
  std::vector<Launch> launches_;
  std::vector<std::pair<BufferId, int64_t>> temporaries_;  // and where each starts
  int64_t bytes_ = 0;
  int64_t work_ = 0;
  std::vector<BufferId> operands_;  // of all launches, end to end
};

}  // namespace serried
