#include "operators/histograms.h"

#include "operators/registry.h"
#include "primitives/algorithms.h"
#include "primitives/checks.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/reductions.h"
#include "primitives/scatters.h"
#include "primitives/views.h"

namespace serried {
namespace {

Value bincount(Value x, const std::optional<Value>& weights, const Size& least_bins) {
  Graph& graph = x.graph();
  if (x.rank() != 1 || !is_integer(x.dtype())) graph.reject("needs a vector of integers");
  graph.require_at_most(0, least_bins, "minlength must be at least {}, but is {}");
  x = cast(x, DType::I64);
  check(x >= 0, Message{"values must not be negative, but "} + element_of("input", x));
  const Size count = bins_needed(x, least_bins);
  const Value bins = checked_position(x, count, Negative::Wraps);
  if (!weights) return totals_by(bins, expand(size_value(graph, 1), x.shape()), count);
  if (weights->rank() != 1) graph.reject("the weights must be a vector");
  graph.require_equal(weights->extent(0), x.extent(0),
                      "the weights have length {}, but the input has length {}");
  // PyTorch sums float32 weights in float32, and weights of any other dtype in float64.
  const DType dtype = weights->dtype() == DType::F32 ? DType::F32 : DType::F64;
  return totals_by(bins, assume_shape(cast(*weights, dtype), x.shape()), count);
}

}  // namespace

Value totals_by(Value bins, Value weights, const Size& count) {
  const DType dtype = total_dtype(weights, std::nullopt);
  return cast(
      scatter(cast(weights, widened(dtype)), rows_at({count}, bins), {count}, ScalarOp::Add),
      dtype);
}

Size bins_needed(Value items, const Size& least) {
  const auto& hints = items.graph().hints;
  // The count is known only at run time, so the cost model is told to assume eight items per bin.
  return measured(maximum(reduce(items, ScalarOp::Max, {0}) + 1, least),
                  std::max(estimate(least, hints), estimate(items.shape(), hints) / 8));
}

std::vector<Operator> histogram_operators() { return {define("bincount", bincount)}; }

}  // namespace serried
