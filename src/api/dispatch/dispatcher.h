#pragma once

#include <mutex>

#include "api/caching/trace_cache.h"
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
  TraceCache eager_calls{TraceCache::kMostOfFunction};
};

/// Adds a call to the trace: of the kernel for its device if there is one, else of the composition.
Arrays dispatch(Trace& trace, const Definition& definition, const Arrays& arguments);

const Definition& matmul_definition();

}  // namespace serried
