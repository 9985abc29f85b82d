#pragma once

#include "api/staged.h"

namespace serried {

/// What a call is to its cache: all that must be the same for a trace to hold, and then its sizes.
struct Signature {
  std::vector<int64_t> key;
  std::vector<int64_t> sizes;

  void add(const Tensor& x);
};

/// The traces of one function. Each serves every call that has its key and passes its guards.
class StageCache {
 public:
  using Stager = std::function<std::unique_ptr<Staged>()>;

  /// The stager runs with no lock held.
  Staged& find_or_add(std::span<const Tensor> arguments, const Signature& signature,
                      const Stager& stager);
  /// Runs the trace for these arguments, and tells which that was.
  Tensors call(std::span<const Tensor> arguments, const Stager& stager, Staged** used = nullptr);

  /// Makes every cache trace again, as an operator has changed.
  static void invalidate_all();

 private:
  Staged* find(std::span<const Tensor> arguments, const Signature& signature);

  std::mutex mutex_;
  std::map<std::vector<int64_t>, std::vector<std::pair<int, std::unique_ptr<Staged>>>>
      staged_;  // each with its generation
};

}  // namespace serried
