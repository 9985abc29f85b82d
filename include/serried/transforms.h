#pragma once

#include <functional>
#include <string>
#include <utility>

#include "serried/tensor.h"

namespace serried {

/// A function from tensors to tensors. It is made from any callable that takes `Tensors`, or one
/// `Tensor` or `Ragged` for each argument, and gives a `Tensor` or `Tensors`.
class SERRIED_API Function {
 public:
  template <class F>
    requires(!std::is_same_v<F, Function>)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Function(F callable) : body_(adapted(std::function(std::move(callable)))) {}

  Tensors operator()(const Tensors& arguments) const { return body_(arguments); }
  template <std::derived_from<Tensor>... Ts>
  Tensors operator()(const Ts&... arguments) const {
    return body_(Tensors{arguments...});
  }

 private:
  using Body = std::function<Tensors(const Tensors&)>;

  static void require_count(const Tensors& arguments, size_t count);

  template <class Result, class... Parameters>
  static Body adapted(std::function<Result(Parameters...)> callable) {
    return [callable = std::move(callable)](const Tensors& arguments) {
      if constexpr (sizeof...(Parameters) == 1 &&
                    (std::is_same_v<std::decay_t<Parameters>, Tensors> && ...)) {
        return Tensors{callable(arguments)};
      } else {
        require_count(arguments, sizeof...(Parameters));
        return [&]<size_t... At>(std::index_sequence<At...>) {
          return Tensors{callable(arguments[At]...)};
        }(std::index_sequence_for<Parameters...>());
      }
    };
  }

  Body body_;
};

/// Traces `f` when it is first called, and from then on runs it as fused kernels, for any sizes.
/// The result may be called from many threads at once.
/// `codegen` names a back end; by default it is SERRIED_CODEGEN, or else "llvm".
SERRIED_API Function compile(Function f, const std::string& codegen = "");

/// Returns a function that computes the gradients of the first result of `f`, which must have rank
/// 0, with respect to the arguments at `argnums`.
SERRIED_API Function grad(Function f, std::vector<int> argnums = {0});
/// Like `grad`, but the function returns all results of `f`, followed by the gradients.
SERRIED_API Function value_and_grad(Function f, std::vector<int> argnums = {0});
/// Returns the results of `f`, and a function that maps their cotangents to the cotangents of all
/// arguments. An argument that is not floating-point gets zeros.
SERRIED_API std::pair<Tensors, Function> vjp(const Function& f, const Tensors& arguments);

struct Inference {
  std::vector<Spec> results;
  /// The most bytes of tensors that a compiled call holds at once, apart from its arguments.
  Dim peak_memory;
  /// What the sizes must satisfy, such as "n == m".
  std::vector<std::string> conditions;
  /// Each size that depends on data: its name, its bounds, and the operator that makes it.
  std::vector<std::string> unknowns;
};

/// Infers the results of `f` for arguments such as "f32[users, ragged, 64]". It needs no data, and
/// generates no code.
SERRIED_API Inference infer(const Function& f, const std::vector<std::string>& specs);

struct Explanation {
  std::string text;
  std::string dot;  // the same steps as a graph, in Graphviz's DOT language
  int kernels = 0;
  int64_t bytes_written = 0;
};

/// Compiles `f`, calls it once if the arguments have data, and describes the compiled program.
SERRIED_API Explanation explain(const Function& f, const Tensors& arguments);

}  // namespace serried
