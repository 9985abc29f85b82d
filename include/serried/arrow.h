#pragma once

#include "serried/tensor.h"

// Of the Arrow C data interface. Take their definitions from Arrow.
struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

namespace serried {

/// Takes numbers or bools, in any nesting of lists, without nulls. A list of fixed size is a dense
/// axis. Only bools are copied. This takes over `array`, and only reads `schema`.
SERRIED_API Tensor from_arrow(ArrowArray* array, const ArrowSchema* schema);
/// Takes over the stream. Several chunks are copied into one tensor.
SERRIED_API Tensor from_arrow(ArrowArrayStream* stream);

/// Fills both, for the caller to release. Values in row-major order are not copied, but for bools.
SERRIED_API void to_arrow(const Tensor& x, ArrowArray* array, ArrowSchema* schema);

}  // namespace serried
