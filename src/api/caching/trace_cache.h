#pragma once

#include "api/caching/signature.h"
#include "api/tracing/traced_function.h"

namespace serried {

/// The traces of one function. Each serves every call that has its key and passes its guards.
/// Beyond the function's limit, or that of the process, the least recently used is dropped.
class TraceCache {
 public:
  using Tracer = std::function<std::unique_ptr<TracedFunction>()>;
  /// Adds to the signature of a call, and gives its tensors.
  using Describer = std::function<std::span<const Tensor>(Signature&)>;

  static constexpr size_t kMostOfFunction = 256;
  static constexpr size_t kMostOfProcess = 4096;

  explicit TraceCache(size_t most_traces = kMostOfFunction);
  TraceCache(const TraceCache&) = delete;
  TraceCache(TraceCache&&) = delete;
  TraceCache& operator=(const TraceCache&) = delete;
  TraceCache& operator=(TraceCache&&) = delete;
  ~TraceCache();

  struct Outcome {
    Tensors results;
    std::shared_ptr<TracedFunction> used{};
  };
  /// The tracer runs with no lock held.
  Outcome call(const Describer& describe, const Tracer& tracer) const;
  /// For a function of tensors alone.
  Outcome call(std::span<const Tensor> arguments, const Tracer& tracer) const;
  /// The same if this thread has a shortcut that takes only microseconds. Else nothing is used.
  Outcome call_if_brief(std::span<const Tensor> arguments) const;

  /// Drops the traces of every cache, as an operator has changed.
  static void invalidate_all();

 private:
  void start(Signature& signature) const;

  const int64_t id_;  // which no other cache has, even after this one has gone
  const size_t most_traces_;
};

}  // namespace serried
