#pragma once

#include "primitives/partition.h"

namespace serried {

extern const Primitive kScan;

/// What a scan runs along.
struct ScanAxis {
  int axis = 0;
  std::optional<Rows> rows{};  // if set, the scan restarts in each row of axis 0
  bool reverse = false;
  bool exclusive = false;  // an element's result leaves that element out
};

/// The running totals, in the dtype of `x`.
Value scan(Value x, ScalarOp op, const ScanAxis& along);
/// What a scan node runs along.
ScanAxis scan_axis_of(Value scan);

}  // namespace serried
