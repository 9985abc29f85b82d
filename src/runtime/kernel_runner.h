#pragma once

#include <deque>

#include "runtime/blocks.h"
#include "runtime/replay.h"
#include "runtime/stage_code.h"
#include "runtime/workers.h"

namespace serried {

/// Runs a kernel's blocks on threads: as generated code, or, with no back end, in the interpreter.
class KernelRunner {
 public:
  KernelRunner(const Program& program, const Kernel& kernel, Backend backend);

  /// Throws DataError if a check fails.
  void run(const Blocks& blocks, std::span<const int64_t> symbols, std::span<const View> views,
           const Workers& workers);

  /// Adds what `run` has just done, if that was a single block.
  void record(const Blocks& blocks, std::span<const int64_t> symbols, std::span<const View> views,
              Replay& replay);

 private:
  class Frame;

  void run_long_row(const Blocks& blocks, const Block& row, std::span<const int64_t> symbols,
                    std::span<const View> views, const Workers& workers);

  const Program& program_;
  const Kernel& kernel_;
  std::vector<BufferId> scratch_;
  std::deque<StageCode> code_;           // for each stage
  std::deque<StageCode> long_row_code_;  // for each phase
};

}  // namespace serried
