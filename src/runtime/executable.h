#pragma once

#include <atomic>
#include <map>

#include "loops/summary.h"
#include "runtime/host.h"
#include "runtime/kernel_runner.h"
#include "runtime/memory_plan.h"

namespace serried {

/// A program that is ready to run, any number of times and from any thread.
class Executable {
 public:
  /// The program must have been compiled for the back end's capabilities.
  Executable(Program program, const Backend& backend);
  Executable(const Executable&) = delete;
  Executable(Executable&&) = delete;
  Executable& operator=(const Executable&) = delete;
  Executable& operator=(Executable&&) = delete;
  ~Executable() = default;

  const Program& program() const { return program_; }
  const Backend& backend() const { return backend_; }

  /// Runs the program, and returns the value of each symbol. The host holds the inputs before the
  /// call, and the outputs after it. If `replay` is given, the call is recorded there.
  std::vector<int64_t> run(Host& host, const Workers& workers, Replay* replay = nullptr);

  /// Summarises the steps for `explain`, each with the back end that runs it for these sizes.
  std::vector<StepSummary> summarise(std::span<const int64_t> symbols) const;

 private:
  class Run;

  Program program_;
  const Backend& backend_;
  MemoryPlan plan_;
  std::map<const Kernel*, KernelRunner> runners_;
  std::atomic_flag has_run_;
  RemoteProgram remote_;  // set instead of `runners_` for a device with its own memory
};

}  // namespace serried
