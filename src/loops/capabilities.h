#pragma once

namespace serried {

/// What a back end can do. Passes ask this, and never which back end it is.
struct Capabilities {
  /// Whether it wants long reductions cut into pieces for it. If not, it gets them whole.
  bool takes_split_reductions = true;
};

}  // namespace serried
