#pragma once

#include <functional>
#include <span>

#include "loops/interpreter.h"

namespace serried {

/// Whoever calls a program, for the length of one call. It owns the values of the given, foreign
/// and exported buffers, and knows them by their ids.
class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host(Host&&) = delete;
  Host& operator=(const Host&) = delete;
  Host& operator=(Host&&) = delete;
  virtual ~Host() = default;

  /// Where a tensor lies. Throws Error unless it has that dtype.
  virtual View describe(BufferId buffer, DType dtype) = 0;
  /// The sizes that a foreign value reveals.
  virtual std::vector<int64_t> sizes_of(BufferId buffer) = 0;
  virtual View allocate(BufferId buffer, DType dtype, std::span<const int64_t> shape,
                        std::span<const int64_t> strides) = 0;
  virtual void call(const HostCall& call, std::span<const int64_t> sizes) = 0;
  virtual void release(BufferId buffer) = 0;

  /// Runs work that takes a while and needs nothing of the host's, which may let go of its locks.
  virtual void run_unlocked(const std::function<void()>& work) { work(); }
};

}  // namespace serried
