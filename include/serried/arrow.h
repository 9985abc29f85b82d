#pragma once

#include "serried/tensor.h"

// These structs belong to the Arrow C data interface. Include Arrow's header for their definitions.
struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

namespace serried {

/// Imports an array of numbers or bools, in any nesting of lists, without nulls. A fixed-size list
/// becomes a dense axis. Only bools are copied. Takes ownership of `array`, but only reads
/// `schema`.
SERRIED_API Tensor from_arrow(ArrowArray* array, const ArrowSchema* schema);
/// Takes ownership of the stream. If it has several chunks, they are copied into one tensor.
SERRIED_API Tensor from_arrow(ArrowArrayStream* stream);

/// Exports `x` into `array` and `schema`, which the caller must release. Values in row-major order
/// are not copied, unless they are bools.
SERRIED_API void to_arrow(const Tensor& x, ArrowArray* array, ArrowSchema* schema);

}  // namespace serried
