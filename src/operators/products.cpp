#include "operators/products.h"

#include "operators/registry.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// The product before it is rounded to a narrow float.
Value wide_matmul(Value a, Value b) {
  Graph& graph = a.graph();
  if (a.rank() == 0 || b.rank() == 0) graph.reject("a tensor of rank 0 is no matrix or vector");
  const DType dtype = result_dtype({a, b});
  const Size depth = a.shape().back();
  graph.require_equal(depth, b.extent(std::max(b.rank() - 2, 0)),
                      "the first has {} columns, but the second has {} rows");
  const Shape columns = b.rank() > 1 ? Shape{b.shape().back()} : Shape{};
  // With a single matrix on the right, all leading axes of `a` fold into the rows of one product.
  if (a.rank() > 2 && b.rank() <= 2) {
    const Shape leading = first_n(a.shape(), a.rank() - 1);
    return reshape(wide_matmul(reshape(a, {product(leading), depth}), b),
                   concatenated(leading, columns));
  }

  // These zeros exist only to give `broadcast_shape` the batch axes.
  const auto batch_of = [&](Value x) {
    return zeros(graph, first_n(x.shape(), std::max(x.rank() - 2, 0)), dtype);
  };
  Shape domain = broadcast_shape({batch_of(a), batch_of(b)});
  const int batch = count_of(domain);
  if (a.rank() > 1) domain.push_back(a.extent(a.rank() - 2));
  const int summed = count_of(domain);
  domain = concatenated(concatenated(domain, {depth}), columns);
  const auto factor = [&](Value x, const Axes& last_axes) {
    const int leading = x.rank() - count_of(last_axes);
    // Sums of bools are counted, as there is no arithmetic on them.
    const DType wide = dtype == DType::Bool ? DType::I64 : widened(dtype);
    return arrange(cast_core(cast_core(x, dtype), wide),
                   concatenated(axes_from(batch - leading, leading), last_axes), domain);
  };
  return contract(factor(a, axes_from(batch, summed - batch + 1)),
                  factor(b, axes_from(summed, count_of(columns) + 1)), {summed});
}

/// Computes `beta * bias + alpha * (a @ b)`, and rounds once. As in BLAS, a factor of zero hides
/// any NaN in its term.
Value add_matmul(Value bias, Value a, Value b, const Operand& beta, const Operand& alpha) {
  Graph& graph = a.graph();
  Value sum = wide_matmul(a, b);
  const auto scaled = [&](Value x, const Operand& factor) {
    const Value scale = factor.as(graph, sum.dtype());
    return where(eq(scale, 0), Scalar::of_integer(0, sum.dtype()), x * scale);
  };
  bias = expand(cast(bias, sum.dtype()), sum.shape());
  return optional_cast(scaled(sum, alpha) + scaled(bias, beta), result_dtype({a, b}));
}

}  // namespace

Value matmul(Value a, Value b) { return optional_cast(wide_matmul(a, b), result_dtype({a, b})); }

std::vector<Operator> product_operators() {
  return {define("matmul", matmul), define("add_matmul", add_matmul)};
}

}  // namespace serried
