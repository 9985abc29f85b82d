#pragma once

#include "api/tracing/tensor_host.h"
#include "runtime/replay.h"

namespace serried {

/// A small call, ready to be made again on arguments of the same signature. It holds no tensor.
class Shortcut {
 public:
  /// Of the call that `host` has just served. There is none if the call cannot be replayed, or a
  /// result is a copy that the host made. `sources` outlive it.
  static std::optional<Shortcut> of(Replay replay, const Program& program,
                                    std::span<const Trace::Source> sources, TensorHost& host,
                                    const Tensors& results);

  /// False if a check failed, which an ordinary run will report.
  bool run(std::span<const Tensor> arguments, Tensors& results) const;

  const Replay& replay() const { return replay_; }

 private:
  /// The values of a result, or its offsets.
  struct Part {
    TensorState layout;
    BufferId buffer;
    const Trace::Source* source;  // if it is a view of an input
    ptrdiff_t start;
    std::vector<Part> offsets{};
  };
  struct Buffers;

  static Tensor made(const Part& part, std::span<const Tensor> arguments, const Buffers& buffers);

  Replay replay_;
  size_t buffer_count_ = 0;
  std::vector<std::pair<BufferId, const Trace::Source*>> inputs_;
  std::vector<std::pair<BufferId, int64_t>> exports_;  // and their bytes
  std::vector<Part> results_;
};

}  // namespace serried
