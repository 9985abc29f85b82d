#include "primitives/scans.h"

#include "operators/registry.h"
#include "primitives/reductions.h"
#include "primitives/span.h"

namespace serried {
namespace {

using enum ScalarOp;

template <ScalarOp Op>
Value cumulative(Value x, const Over& over, std::optional<DType> dtype) {
  return scan(cast(x, total_dtype(x, dtype)), Op, Span(x, over).scan_axis());
}

Value logcumsumexp(Value x, const Over& over) {
  if (!is_float(x.dtype())) x.graph().reject("needs a float dtype, not {}", name_of(x.dtype()));
  return scan(x, LogAddExp, Span(x, over).scan_axis());
}

/// Returns the running minimum or maximum, and the last index so far that attains it.
template <ScalarOp Op>
Values running_extreme(Value x, const Over& over) {
  const Span span(x, over);
  const Value best = scan(x, Op, span.scan_axis());
  return {best, scan(where(attains(x, best), span.positions(), 0), Max, span.scan_axis())};
}

}  // namespace

std::vector<Operator> scan_operators() {
  return {
      define("cumsum", cumulative<Add>),      define("cumprod", cumulative<Mul>),
      define("logcumsumexp", logcumsumexp),   define("cummax", running_extreme<Max>),
      define("cummin", running_extreme<Min>),
  };
}

}  // namespace serried
