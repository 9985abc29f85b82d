#pragma once

namespace serried {

/// What a back end can do. Passes ask this, and never which back end it is.
struct Capabilities {
  /// Whether it wants long reductions cut into pieces for it. If not, it gets them whole.
  bool takes_split_reductions = true;
  /// Whether a function such as `exp` gives the same bits in every kernel. If not, none is computed
  /// twice, or a maximum might not find its winner.
  bool repeats_math_to_the_bit = true;
};

}  // namespace serried
