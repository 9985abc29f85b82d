#pragma once

#include <functional>
#include <memory>

#include "loops/interpreter.h"

namespace serried {

/// One call of a program on a device that has memory of its own.
class RemoteCall {
 public:
  RemoteCall() = default;
  RemoteCall(const RemoteCall&) = delete;
  RemoteCall(RemoteCall&&) = delete;
  RemoteCall& operator=(const RemoteCall&) = delete;
  RemoteCall& operator=(RemoteCall&&) = delete;
  virtual ~RemoteCall() = default;

  /// Throws DataError if a check fails.
  virtual void run(const Kernel& kernel) = 0;
  virtual void run(const AlgorithmCall& call) = 0;
  /// Copies what the device has written of a buffer, if anything, to where its view points.
  virtual void fetch(BufferId buffer) = 0;
  virtual void release(BufferId buffer) = 0;
};

/// Starts a call. The symbols and the views are the runtime's, which fills them in as it goes.
using RemoteProgram = std::function<std::unique_ptr<RemoteCall>(std::span<const int64_t> symbols,
                                                                std::span<const View> views)>;

}  // namespace serried
