#pragma once

#include "runtime/workers.h"

namespace serried {

/// Serried's own threads, for a host that has none to lend. They sleep between jobs, and do one at
/// a time: a caller that finds them busy, or is a forked child, works alone.
Workers own_workers();

/// The threads that a job may use, the caller's among them.
int own_thread_count();
void set_own_thread_count(int count);

}  // namespace serried
