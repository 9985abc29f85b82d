#pragma once

#include "runtime/blocks.h"
#include "runtime/stage_code.h"

namespace serried {

/// A recording of one call with little temporary memory, as a list of stage functions and their
/// arguments. It can be run again on other tensors of the same shapes and strides, and skips all of
/// the runtime's planning.
class Replay {
 public:
  /// False once the recorded call has done something that a replay cannot repeat, such as a step
  /// that depends on data, or blocks whose cuts do.
  bool is_possible() const { return is_possible_; }
  void give_up() { is_possible_ = false; }
  void add_temporary(BufferId buffer, int64_t bytes);
  void add_kernel(std::vector<CpuCode::Call> stages, const Blocks& blocks);

  /// The number of stages and blocks that it holds.
  size_t size() const { return size_; }
  /// Whether the replay is expected to take only a few microseconds.
  bool is_brief() const;

  /// `addresses` is indexed by BufferId. The caller fills in the host's buffers, and this fills in
  /// the temporaries. Returns false if a check failed; an ordinary run then reports the error.
  bool run(std::span<std::byte*> addresses, const Workers& workers) const;

 private:
  struct Launch {
    std::vector<CpuCode::Call> stages;
    std::vector<Block> blocks;
    size_t first_operand;

    bool passes(std::byte** operands, const Block& block) const;
  };

  bool is_possible_ = true;
  std::vector<Launch> launches_;
  std::vector<std::pair<BufferId, int64_t>> temporaries_;  // with their offsets in the arena
  int64_t bytes_ = 0;
  int64_t work_ = 0;
  size_t size_ = 0;
  std::vector<BufferId> operands_;  // the buffers of all launches, concatenated
};

}  // namespace serried
