#pragma once

#include <map>
#include <set>

#include "loops/program.h"
#include "loops/routine.h"

namespace serried {

/// What a routine may take for granted. With nothing, it serves every call.
struct Assumptions {
  /// For a stride that follows from the sizes, as in row-major order.
  static constexpr int64_t kDenseStride = -2;

  std::map<SymbolId, int64_t> sizes{};
  std::map<std::pair<BufferId, int>, int64_t> strides{};  // by axis, of the host's tensors
  std::set<BufferId> narrow_orders{};                     // which are held in 32 bits
  std::set<BufferId> streamed{};                          // large enough to bypass the caches
};

/// The buffers of a stage, in the order that its routines take them.
std::vector<BufferId> slots_of(const Stage& stage);

/// Turns a stage into a routine, with the assumed sizes and strides as constants. Known widths
/// let a back end fit its vectors to them. All other sizes and strides become parameters.
///
///   before:  b7[row, i0] = b3:f32[row, i0]          with s1 = 64, and b3's last stride 1
///   after:   b1[add(mul(row, 64), i0)] = b0:f32[add(mul(row, s0), i0)]
///
/// Needs a finished program, and no tensor: the runtime calls it for each variant that it meets.
/// The routine is right only for calls in which the assumptions hold.
Routine specialise(const Program& program, const Stage& stage, const Assumptions& assumptions);

}  // namespace serried
