#pragma once

#include <atomic>

#include "api/caching/shortcut.h"
#include "api/caching/signature.h"
#include "api/tensor/devices.h"
#include "runtime/executable.h"
#include "runtime/mutex.h"

namespace serried {

/// A function that has been traced to its end. Its code is made when it first runs on data.
class TracedFunction {
 public:
  TracedFunction(std::shared_ptr<Trace> trace, const Tensors& results);

  /// Whether the trace holds for a call with these sizes, which are in the order of `Trace::given`.
  bool accepts(std::span<const Tensor> arguments, std::span<const int64_t> sizes) const;
  /// Throws Error if the sizes do not suit it.
  void enforce(std::span<const int64_t> sizes) const;
  bool shares_offsets_as_traced(std::span<const Tensor> arguments) const;

  struct Run {
    Tensors results;
    std::vector<int64_t> symbols{};
    std::optional<Shortcut> shortcut{};
  };
  /// May be called from any thread.
  Run run(std::span<const Tensor> arguments, std::span<const int64_t> sizes);

  bool has_data() const { return has_data_; }
  Trace& trace() const { return *trace_; }
  const std::vector<Requirement>& guards() const { return guards_; }
  std::vector<Spec> specs() const;
  const Program& program() { return executable().program(); }

  std::vector<StepSummary> summarise(std::span<const int64_t> symbols) {
    return executable().summarise(symbols);
  }

  /// For whoever traced it to keep something with it.
  std::shared_ptr<void> note;
  /// By the clock of the cache that holds it.
  std::atomic<int64_t> last_use = 0;

 private:
  struct Result {
    int depth;
    bool is_number;
  };

  const Backend& backend() const;
  Executable& executable();
  std::span<const int64_t> symbols_for(std::span<const int64_t> sizes) const;
  [[noreturn]] void reject_unknown(size_t part, int axis, std::span<const int64_t> symbols) const;
  Tensors on_meta(std::span<const int64_t> sizes) const;
  /// `next` gives the offsets of each level of a result, and then its values.
  Tensors assembled(const std::function<Tensor(size_t)>& next) const;

  std::shared_ptr<Trace> trace_;
  std::vector<Trace::Source> sources_;
  std::vector<SymbolId> given_;
  bool has_data_;
  std::vector<Requirement> guards_;
  std::vector<Result> results_;
  std::unique_ptr<Graph> graph_;
  std::vector<Type> types_;  // of the offsets and values of the results
  std::vector<ResultView> result_views_;

  Mutex compiling_;
  std::optional<Executable> executable_;
};

/// Traces `body` on arguments like these. It does so twice if, after some operators, the body
/// names a back end that has other floats.
std::unique_ptr<TracedFunction> trace_function(const Function& body, const Tensors& arguments,
                                               const Backend* preferred = nullptr);

}  // namespace serried
