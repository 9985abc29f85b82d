#pragma once

#include "api/signature.h"
#include "api/staged.h"

namespace serried {

/// The traces of one function. Each serves every call that has its key and passes its guards.
class StageCache {
 public:
  using Stager = std::function<std::unique_ptr<Staged>()>;
  /// Adds to the signature of a call, and gives its tensors.
  using Describer = std::function<std::span<const Tensor>(Signature&)>;

  StageCache();

  struct Outcome {
    Tensors results;
    Staged* used = nullptr;
  };
  /// The stager runs with no lock held.
  Outcome call(const Describer& describe, const Stager& stager);
  /// For a function of tensors alone.
  Outcome call(std::span<const Tensor> arguments, const Stager& stager);
  /// The same if this thread has a shortcut that takes only microseconds. Else nothing is used.
  Outcome call_if_brief(std::span<const Tensor> arguments) const;

  /// Makes every cache trace again, as an operator has changed.
  static void invalidate_all();

 private:
  void start(Signature& signature) const;
  Staged* find(std::span<const Tensor> arguments, const Signature& signature);
  Staged& find_or_add(std::span<const Tensor> arguments, const Signature& signature,
                      const Stager& stager);

  const int64_t id_;  // which no other cache has, even after this one has gone
  Mutex mutex_;
  std::map<std::vector<int64_t>, std::vector<std::unique_ptr<Staged>>> staged_;
};

}  // namespace serried
