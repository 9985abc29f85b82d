#pragma once

#include <span>

#include "loops/interpreter.h"
#include "runtime/workers.h"

namespace serried {

/// A stable counting sort of a vector of i32 or i64 keys in [-rows, rows), where a negative key
/// counts from the end. Fills the `bounds` of a partition, and its `order` unless that is null.
template <class Position>  // int32_t or int64_t
void group_by(const View& keys, DType dtype, std::span<int64_t> bounds, Position* order,
              const Workers& workers);

}  // namespace serried
