#pragma once

#include <mutex>

#include "api/stage_cache.h"
#include "serried/custom.h"

namespace serried {

/// An operator that may have kernels. It has a composition, or else a meta rule.
struct Definition {
  std::string name;
  std::optional<Function> composition{};
  MetaRule meta{};
  Derivative derivative{};

  mutable Mutex mutex{};
  std::map<Device, Function> kernels{};
  StageCache eager_calls{StageCache::kMostOfFunction};
};

/// Adds a call to the trace: of the kernel for its device if there is one, else of the composition.
Arrays dispatch(Trace& trace, const Definition& definition, const Arrays& arguments);

const Definition& matmul_definition();

}  // namespace serried
