#pragma once

#include <mutex>

#include "api/trace.h"
#include "runtime/executable.h"

namespace serried {

/// A function that has been traced to its end. Its code is made when it first runs on data.
class Staged {
 public:
  Staged(std::shared_ptr<Trace> trace, const Tensors& results);

  /// Whether the trace holds for a call with these sizes, which are in the order of `Trace::given`.
  bool accepts(std::span<const Tensor> arguments, std::span<const int64_t> sizes) const;
  /// Throws Error if the sizes do not suit it.
  void enforce(std::span<const int64_t> sizes) const;
  /// May be called from any thread. If `symbols` is given, it gets the value of each.
  Tensors run(std::span<const Tensor> arguments, std::span<const int64_t> sizes,
              std::vector<int64_t>* symbols = nullptr);

  Trace& trace() const { return *trace_; }
  const std::vector<Requirement>& guards() const { return guards_; }
  std::vector<Spec> specs() const;
  const Program& program() { return executable().program(); }

  std::vector<StepSummary> summarise(std::span<const int64_t> symbols) {
    return executable().summarise(symbols);
  }

  /// For whoever staged it to keep something with it.
  std::shared_ptr<void> note;

 private:
  struct Result {
    int depth;
    bool is_number;
  };
  struct Shortcut;

  Executable& executable();
  std::span<const int64_t> symbols_for(std::span<const int64_t> sizes) const;
  const Tensor& input_for(const Trace::Source& source, std::span<const Tensor> arguments) const;
  [[noreturn]] void reject_unknown(size_t part, int axis, std::span<const int64_t> symbols) const;
  Tensors on_meta(std::span<const int64_t> sizes) const;
  std::optional<Tensors> run_again(std::span<const Tensor> arguments,
                                   const std::vector<int64_t>& layout);
  /// `next` gives the offsets of each level of a result, and then its values.
  Tensors assembled(const std::function<Tensor(size_t)>& next) const;
  Tensors viewed(const std::function<const Tensor&(BufferId)>& held,
                 std::span<const int64_t> output_sizes);

  std::shared_ptr<Trace> trace_;
  std::vector<Trace::Source> sources_;
  std::vector<SymbolId> given_;
  bool has_data_;
  std::vector<Requirement> guards_;
  std::vector<Result> results_;
  std::unique_ptr<Graph> graph_;
  std::vector<Type> types_;  // of the offsets and values of the results
  std::vector<Outlet> outlets_;

  std::once_flag is_compiled_;
  std::optional<Executable> executable_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<const Shortcut>> shortcuts_;
};

/// The meta device, if any of them is on it.
Device device_of(std::span<const Tensor> tensors);

/// Traces `body` on arguments like these.
std::unique_ptr<Staged> stage(const Function& body, const Tensors& arguments);
std::vector<int64_t> sizes_of(std::span<const Tensor> tensors);

}  // namespace serried
