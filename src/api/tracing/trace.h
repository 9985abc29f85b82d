#pragma once

#include <memory>

#include "api/tracing/result_view.h"
#include "operators/registry.h"
#include "runtime/backend.h"
#include "serried/custom.h"

namespace serried {

/// The graph of a function while it is being traced, and all that it takes from outside.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// Where an input of the graph comes from.
  struct Source {
    int argument;  // or kCaptured
    int level;     // whose offsets it is, or kValues
    std::optional<Tensor> captured{};

    const Tensor& among(std::span<const Tensor> arguments) const {
      const Tensor& whole = captured ? *captured : arguments[argument];
      return level == kValues ? whole : whole.state().offsets[level];
    }
  };
  static constexpr int kCaptured = -1;
  static constexpr int kValues = -1;

  /// A function of the host's. Each operand is a list, as a kernel may have several results.
  struct Call {
    std::function<Tensors(const std::vector<Tensors>& operands, std::span<const int64_t> sizes)>
        function;
    bool is_bookkeeping;
  };

  /// While this lives, operators on this thread add to `trace`. With null, they run at once.
  class Scope {
   public:
    explicit Scope(Trace* trace);
    Scope(const Scope&) = delete;
    Scope(Scope&&) = delete;
    Scope& operator=(const Scope&) = delete;
    Scope& operator=(Scope&&) = delete;
    ~Scope();

   private:
    Trace* outer_;
  };

  explicit Trace(Device device) : device(device) { graph.has_no_data = device == Device::Meta; }
  static Trace* current();

  /// A size that each call gives. With `now`, requirements on it become guards.
  Size add_size(std::optional<int64_t> now, int64_t hint, std::string name = "");
  /// The next argument, with a symbol for each of the sizes that `append_sizes` lists.
  Tensor add_argument(const Tensor& like);
  /// The same for several, which messages will call by their numbers.
  Tensors add_arguments(const Tensors& like);
  /// Gives `arguments` one partition wherever those that they are `like` have the very same
  /// offsets.
  void share_partitions(Tensors& arguments, const Tensors& like);
  /// `sizes` are the rows of each level, and then the shape of the values.
  Tensor add_argument(DType dtype, const std::vector<DType>& offsets, const Shape& sizes,
                      bool is_number);

  void prefer(const Backend& wanted) { backend = backend != nullptr ? backend : &wanted; }
  /// Its device's back end, or else the preferred one, or else the default.
  const Backend& target() const;
  /// Keeps the operators that follow to the floats that the target has.
  void fit_to_target();
  /// False if a back end with other floats was preferred after the first operator.
  bool fits_target() const { return !is_fitted_ || graph.widest_float == widest_float(); }

  /// Throws Error unless the function can use tensors on that device.
  void require_reachable(Device other) const;
  /// A tensor from outside is captured.
  Array array_of(const Tensor& x);
  Tensor tensor_of(Array array);
  Size size_of(const Dim& dim) const;
  Dim dim_of(const Size& size);
  std::string spelled(const Size& size) const;
  /// With the values of the given symbols, if there are `symbols`.
  std::string bounds_of(const Size& size, std::span<const int64_t> symbols = {}) const;
  /// Throws DataDependentError for a size of that kind. `problem` says what needs its value.
  [[noreturn]] void reject_unknown(const Size& size, std::string_view problem,
                                   std::span<const int64_t> symbols = {}) const;

  Graph graph;
  const Device device;
  const Backend* backend = nullptr;  // of the outermost compiled function that names one

  std::vector<SymbolId> given;  // in the order of a call's sizes, which is ascending
  std::vector<Source> sources;
  std::vector<std::pair<Source, Source>> shared;  // offsets that each call must give as one

  std::vector<Call> calls;
  Exports exports;
  bool is_in_meta_rule = false;
  std::map<SymbolId, std::string_view> ways_out;  // to make a size static that depends on data

  bool is_given(const Size& size) const;
  std::set<SymbolId> given_set() const { return {given.begin(), given.end()}; }
  std::vector<std::string> names() const;

 private:
  Array add_inputs(Source source, DType dtype, const std::vector<DType>& offsets,
                   const Shape& sizes);
  DType widest_float() const;

  int arguments_ = 0;
  bool is_fitted_ = false;
  std::map<SymbolId, std::string> given_names_;
  std::map<const TensorState*, Array> captured_;
};

/// Whether two tensors are one view of the same memory.
bool are_one(const Tensor& a, const Tensor& b);

}  // namespace serried
