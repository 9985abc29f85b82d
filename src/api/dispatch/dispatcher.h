#pragma once

#include <mutex>

#include "api/caching/trace_cache.h"
#include "serried/custom.h"

namespace serried {

/// An operator that may have a handwritten kernel for each device. The types of its results come
/// from its composition of other operators or, if it has none, from its meta rule.
struct Definition {
  std::string name;
  std::optional<Function> composition{};
  MetaRule meta{};
  Derivative derivative{};

  mutable Mutex mutex{};  // protects `kernels`
  std::map<Device, Function> kernels{};
  TraceCache eager_calls{TraceCache::kMostOfFunction};
};

/// Adds a call of the operator to the trace. It uses the kernel for the trace's device if there is
/// one, and otherwise the composition.
Arrays dispatch(Trace& trace, const Definition& definition, const Arrays& arguments);

}  // namespace serried
