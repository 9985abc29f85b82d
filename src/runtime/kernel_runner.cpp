#include "runtime/kernel_runner.h"

#include <fmt/args.h>

#include <atomic>

#include "core/algorithm.h"
#include "core/debug.h"
#include "runtime/memory.h"

namespace serried {
namespace {

[[noreturn]] void report(const Program& program, const FailedCheck& failed) {
  const Failure& failure = program.failures[failed.check];
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  for (const Scalar& value : failed.reported) values.push_back(value.to_string());
  const std::string message = failure.origin.blame(fmt::vformat(failure.problem, values));
  if (failure.is_index) throw IndexRangeError(message);
  throw DataError(message);
}

}  // namespace

/// One thread's part in one launch.
class KernelRunner::Worker {
 public:
  Worker(const KernelRunner& runner, std::span<const int64_t> symbols, std::span<const View> views)
      : runner_(runner),
        symbols_(symbols),
        views_(views),
        addresses_(map_each(views, &View::data)) {}

  void place_scratch(const Block& rows, const Block& elements) {
    const auto span_of = [&](BufferId id) {
      const Buffer& buffer = runner_.program_.buffers[id];
      const int64_t each = views_[id].strides[0] * bytes_of(buffer.dtype);
      return buffer.home == Home::RowScratch
                 ? std::pair(rows.begin * each, rows.end * each)
                 : std::pair(elements.first_position * each, elements.end_position * each);
    };
    const auto room_for = [](std::pair<int64_t, int64_t> span) {
      return ((span.second - span.first) / kCacheLine + 1) * kCacheLine;
    };
    int64_t needed = 0;
    for (const BufferId id : runner_.scratch_) needed += room_for(span_of(id));
    if (needed > capacity_) {
      scratch_.reset();
      capacity_ = needed + needed / 2;
      scratch_ = allocate_bytes(capacity_);
    }
    auto next = std::bit_cast<intptr_t>(scratch_.get());
    for (const BufferId id : runner_.scratch_) {
      const auto span = span_of(id);
      addresses_[id] = std::bit_cast<std::byte*>(next - span.first);
      next += room_for(span);
    }
  }

  void run(const Stage& stage, const StageCode& code, const StageCode::Call& call,
           const Block& block) {
    arguments_.clear();
    for (const BufferId buffer : code.buffers()) arguments_.push_back(addresses_[buffer]);
    const bool failed = call.function(arguments_.data(), call.arguments.data(), block.begin,
                                      block.end, block.number);
    if (!failed) return;
    // Generated code only notices a failure. The interpreter finds the first, and its values.
    interpret_or_report(stage, block);
    throw DataError(stage.origins[0].blame("an input changed during the call"));
  }

  void interpret_or_report(const Stage& stage, const Block& block) const {
    const auto failed = interpret(runner_.program_, stage, {symbols_, views_, addresses_, block});
    if (failed) report(runner_.program_, *failed);
  }

 private:
  const KernelRunner& runner_;
  std::span<const int64_t> symbols_;
  std::span<const View> views_;
  std::vector<std::byte*> addresses_;
  std::vector<std::byte*> arguments_;
  Memory scratch_;
  int64_t capacity_ = 0;
};

KernelRunner::KernelRunner(const Program& program, const Kernel& kernel, Backend backend)
    : program_(program), kernel_(kernel) {
  for (const Stage& stage : kernel.stages) {
    if (backend != nullptr) code_.emplace_back(program, stage, backend);
    for (const Store& store : stage.stores) {
      if (program.buffers[store.buffer].is_scratch() && !contains(scratch_, store.buffer)) {
        scratch_.push_back(store.buffer);
      }
    }
  }
}

void KernelRunner::run(const Blocks& blocks, std::span<const int64_t> symbols,
                       std::span<const View> views, const Workers& workers) {
  if (blocks.count() == 0) return;
  std::vector<StageCode::Call> calls;
  calls.reserve(code_.size());
  for (StageCode& code : code_) calls.push_back(code.prepare(symbols, views));

  std::vector<std::atomic<double>> spent(kProfiling ? kernel_.stages.size() : 0);
  share_tasks(workers, blocks.count(), [&](const TaskSource& next) {
    Worker worker(*this, symbols, views);
    while (const auto number = next()) {
      const Block whole = blocks[*number];
      const Block rows = blocks.without_margins(whole);
      worker.place_scratch(rows, whole);
      for (size_t i = 0; i < kernel_.stages.size(); ++i) {
        const Stage& stage = kernel_.stages[i];
        const Block& block = stage.is_per_element() ? whole : rows;
        const double start = kProfiling ? milliseconds_now() : 0;
        calls.empty() ? worker.interpret_or_report(stage, block)
                      : worker.run(stage, code_[i], calls[i], block);
        if (kProfiling) spent[i] += milliseconds_now() - start;
      }
    }
  });
  for (size_t i = 0; i < spent.size(); ++i) {
    const Origin& origin = kernel_.stages[i].origins[0];
    print_time(spent[i],
               fmt::format("  stage for {} {}, on all threads", origin.op, origin.location));
  }
}

}  // namespace serried
