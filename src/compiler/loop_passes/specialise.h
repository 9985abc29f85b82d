#pragma once

#include <map>
#include <set>

#include "loops/program.h"
#include "loops/routine.h"

namespace serried {

/// The facts about a call that a routine may rely on. With no assumptions, the routine is valid for
/// every call.
struct Assumptions {
  std::map<SymbolId, int64_t> sizes{};
  /// The strides of the host's tensors, by buffer and axis.
  std::map<std::pair<BufferId, int>, Size> strides{};
  std::set<BufferId> narrow_orders{};  // the orders that are held in 32 bits
  std::set<BufferId> streamed{};       // the results large enough to bypass the caches
};

/// The buffers of a stage, in the order that its routines take them.
std::vector<BufferId> slots_of(const Stage& stage);

/// Turns a stage into a routine, with the assumed sizes and strides as constants. Known widths
/// let a back end fit its vectors to them. All other sizes and strides become parameters.
///
///   before:  b7[row, i0] = b3:f32[row, i0]          with s1 = 64, and b3's last stride 1
///   after:   b1[add(mul(row, 64), i0)] = b0:f32[add(mul(row, s0), i0)]
///
/// Takes a finished program, and needs no tensor data. The runtime calls it for each new
/// combination of assumptions, and may use the routine only for calls in which they hold.
Routine specialise(const Program& program, const Stage& stage, const Assumptions& assumptions);

}  // namespace serried
