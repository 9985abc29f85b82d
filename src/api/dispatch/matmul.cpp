#include <cblas.h>

#include <climits>
#include <mutex>

#include "api/dispatch/dispatcher.h"
#include "api/dispatch/eager.h"
#include "array/operators.h"
#include "cost/tasks.h"
#include "primitives/creation.h"
#include "primitives/views.h"
#include "runtime/thread_pool.h"

namespace serried {
namespace {

/// A batch of matrices, as BLAS takes them.
struct Matrices {
  explicit Matrices(const Tensor& x) : tensor(x) {
    if (!adopt_layout()) {
      tensor = contiguous(x);
      adopt_layout();
    }
  }

  /// Tries to describe the strides to BLAS, as row-major and then as transposed. BLAS needs one
  /// axis with a stride of 1, and a leading dimension that is at least that axis's extent.
  bool adopt_layout() {
    const auto& [data, shape, strides, remote] = tensor.state().view;
    for (const int inner : {2, 1}) {
      const int outer = 3 - inner;
      leading = shape[outer] == 1 ? shape[inner] : strides[outer];
      transpose = inner == 2 ? CblasNoTrans : CblasTrans;
      if ((shape[inner] == 1 || strides[inner] == 1) && leading >= shape[inner] &&
          leading <= INT_MAX)
        return true;
    }
    return false;
  }

  template <class T>
  T* at(int64_t batch, int64_t row) const {
    const View& view = tensor.state().view;
    return reinterpret_cast<T*>(view.data) + batch * view.strides[0] + row * view.strides[1];
  }

  Tensor tensor;
  CBLAS_TRANSPOSE transpose = CblasNoTrans;
  int64_t leading = 0;
};

template <class T, auto Gemm>
void multiply(const Matrices& a, const Matrices& b, const Matrices& result) {
  const std::vector<int64_t>& shape = result.tensor.state().view.shape;
  const int64_t depth = a.tensor.state().view.shape[2];
  // The product is split into runs of rows. Their length depends on the sizes alone, so the result
  // is the same to the bit for any number of threads.
  const int64_t run =
      std::max(task_size::kLeastMatrixRows, task_size::kMultiplyAdds / (depth * shape[2]));
  const int64_t runs = (shape[1] + run - 1) / run;
  const int64_t work = std::min(run, shape[1]) * depth * shape[2];
  for_each_run(own_workers(), shape[0] * runs, task_size::kMultiplyAdds / work + 1,
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t batch = task / runs;
                   const int64_t row = task % runs * run;
                   Gemm(CblasRowMajor, a.transpose, b.transpose, std::min(run, shape[1] - row),
                        shape[2], depth, 1, a.at<T>(batch, row), a.leading, b.at<T>(batch, 0),
                        b.leading, 0, result.at<T>(batch, row), shape[2]);
                 }
               });
}

Tensor kernel(const Tensor& a, const Tensor& b) {
  const std::vector<int64_t>& left = a.state().view.shape;
  const int64_t columns = b.state().view.shape[2];
  if (std::max(left[2], columns) > INT_MAX)
    throw Error("matmul: BLAS takes no axis longer than 2^31 - 1");
  if (contains(left, 0) || columns == 0)
    return call_for_one("full", kCallersLine, Dims{left[0], left[1], columns}, 0, a.dtype());
  // Serried's threads share the work, so OpenBLAS must not use threads of its own.
  static std::once_flag is_set;
  std::call_once(is_set, openblas_set_num_threads, 1);
  Tensor result = allocate_tensor(a.dtype(), {left[0], left[1], columns});
  (a.dtype() == DType::F32
       ? multiply<float, cblas_sgemm>
       : multiply<double, cblas_dgemm>)(Matrices(a), Matrices(b), Matrices(result));
  return result;
}

Value transposed(Value x) { return permute(x, {0, 2, 1}); }

/// The generic product, as a broadcast multiplication and a sum.
Value composed(Value a, Value b) {
  return dense(a.graph(), "sum", unsqueeze(a, 3) * unsqueeze(b, 1), 2, false, a.dtype());
}

/// Multiplies two batches of matrices of the same dtype. BLAS has no integers and no 16-bit floats,
/// so the former take the generic product and the latter are widened.
Value batched(Value a, Value b) {
  if (!is_float(a.dtype())) return composed(a, b);
  const DType wide = widened(a.dtype());
  return cast(
      dispatch(*Trace::current(), matmul_definition(), {{cast(a, wide)}, {cast(b, wide)}})[0]
          .values,
      a.dtype());
}

Value value_of(const Tensor& x) { return x.state().traced->values; }

Tensor tensor_of(Value x) { return Trace::current()->tensor_of({x}); }

Array matmul(const Array& left, Value b) {
  Graph& graph = left.graph();
  if (left.rank() == 0 || b.rank() == 0) graph.reject("a tensor of rank 0 is no matrix or vector");
  if (left.depth() > 0 && (left.values.rank() < 2 || b.rank() > 2)) {
    graph.reject("a ragged tensor needs a dense last axis, and goes with a matrix or a vector");
  }
  const DType dtype = result_dtype({left.values, b});
  Value a = cast(left.values, dtype);
  Shape shape = first_n(a.shape(), a.rank() - 1);
  const bool is_vector = b.rank() == 1;
  b = cast(is_vector ? unsqueeze(b, 1) : b, dtype);
  const Size depth = a.shape().back();
  const Size columns = b.shape().back();
  graph.require_equal(depth, b.extent(b.rank() - 2),
                      "the first has {} columns, but the second has {} rows");
  // With a single matrix on the right, all leading axes of `a` fold into the rows of one product.
  if (b.rank() == 2) {
    const Value product_of_all =
        batched(reshape(a, {1, product(shape), depth}), expand(b, {1, depth, columns}));
    return left.with(reshape(product_of_all, is_vector ? shape : concatenated(shape, {columns})));
  }

  const Shape rows = a.rank() > 1 ? Shape{shape.back()} : Shape{};
  if (a.rank() == 1) a = unsqueeze(a, 0);
  // These zeros exist only to give `broadcast_shape` the batch axes.
  const auto batch_of = [&](Value x) {
    return zeros(graph, first_n(x.shape(), x.rank() - 2), dtype);
  };
  const Shape batch = broadcast_shape({batch_of(a), batch_of(b)});
  const auto stacked = [&](Value x, const Shape& matrix) {
    return reshape(expand(x, concatenated(batch, matrix)), concatenated({product(batch)}, matrix));
  };
  return {reshape(batched(stacked(a, {product(rows), depth}), stacked(b, {depth, columns})),
                  concatenated(concatenated(batch, rows), {columns}))};
}

}  // namespace

const Definition& matmul_definition() {
  static const auto* const definition =
      new Definition{.name = "matmul",
                     .composition = Function([](const Tensor& a, const Tensor& b) {
                       return tensor_of(composed(value_of(a), value_of(b)));
                     }),
                     .derivative =
                         [](const Tensors& cotangents, const Tensors&, const Tensors& operands) {
                           const Value g = value_of(cotangents[0]);
                           return Tensors{tensor_of(batched(g, transposed(value_of(operands[1])))),
                                          tensor_of(batched(transposed(value_of(operands[0])), g))};
                         },
                     .kernels = {{Device::Cpu, Function(kernel)}}};
  return *definition;
}

Operator matmul_operator() { return define("matmul", matmul); }

}  // namespace serried
