#pragma once

#include "runtime/executable.h"

namespace serried {

/// A small call that can be repeated without planning, if the host gives the same shapes and
/// strides.
class RepeatedCall {
 public:
  /// Runs the program as `Executable::run` does, and notes what it asks of the host.
  RepeatedCall(Executable& executable, Host& host, const Workers& workers);

  const std::vector<int64_t>& symbols() const { return symbols_; }
  bool is_possible() const { return replay_.is_possible(); }

  /// Returns false if the inputs differ or a check fails. The host then still holds its inputs, for
  /// an ordinary run.
  bool run(Host& host, const std::function<Workers()>& workers) const;

 private:
  struct Request {
    enum class Kind : uint8_t { Describe, Sizes, Allocate };
    Kind kind;
    BufferId buffer;
    DType dtype;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
  };
  class Listener;

  size_t buffers_;
  std::vector<Request> requests_;
  Replay replay_;
  std::vector<int64_t> symbols_;
};

}  // namespace serried
