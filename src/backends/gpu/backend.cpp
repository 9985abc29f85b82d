#include "backends/gpu/backend.h"

#include <map>

#include "backends/gpu/algorithms.h"
#include "backends/gpu/printer.h"
#include "backends/gpu/residence.h"
#include "backends/gpu/totals.h"
#include "core/algorithm.h"
#include "core/error.h"
#include "runtime/failure.h"
#include "runtime/stage_code.h"

namespace serried::gpu {
namespace {

struct CompiledStage {
  CompiledStage(Launcher& launcher, Routine& given)
      : routine(std::move(given)),
        layout(routine.stage),
        totals(Totals::members_in(routine.stage)),
        function(launcher.compile(print_stage(routine.stage, launcher.threads()))) {}

  Routine routine;
  Layout layout;
  int totals;
  Launcher::Function function;
};

using Code = StageCode<std::shared_ptr<const CompiledStage>>;
using Codes = std::map<const Stage*, Code>;

Rows rows_of(const Kernel& kernel, const Stage& stage, std::span<const int64_t> symbols) {
  const auto& partition = kernel.partition;
  const int margin = partition && !partition->covers && stage.is_per_element() ? 1 : 0;
  return {-margin, kernel.rows.evaluate(symbols) + margin,
          partition ? partition->elements.evaluate(symbols) : 0};
}

class Call final : public RemoteCall {
 public:
  Call(Launcher& launcher, const Program& program, Codes& codes, std::span<const int64_t> symbols,
       std::span<const View> views)
      : launcher_(launcher),
        program_(program),
        codes_(codes),
        symbols_(symbols),
        residence_(launcher, program, views) {}

  // A launch is the only barrier for all threads, so each stage has its own.
  void run(const Kernel& kernel) override {
    residence_.admit(footprint_of(program_, kernel));
    for (const Stage& stage : kernel.stages) run(stage, rows_of(kernel, stage, symbols_));
  }

  void run(const AlgorithmCall& call) override {
    residence_.admit(footprint_of(program_, call));
    blamed(call.origin, [&] { run_algorithm(launcher_, program_, call, residence_.views()); });
  }

  void fetch(BufferId buffer) override { residence_.fetch(buffer); }
  void release(BufferId buffer) override { residence_.release(buffer); }

 private:
  static void blamed(const Origin& origin, const std::function<void()>& work) try {
    work();
  } catch (const Error& error) {
    throw Error(origin.blame(error.what()));
  }

  void run(const Stage& stage, Rows rows) {
    int64_t has_failed = 0;
    blamed(stage.origins[0], [&] {
      const auto [compiled, used, symbols] =
          codes_.at(&stage).prepare(symbols_, residence_.views());
      const Plan plan = plan_launches(compiled->layout, rows, symbols, compiled->function.threads);
      auto buffers =
          map_each(used, [&](BufferId id) -> void* { return residence_.views()[id].data; });
      std::vector<Device::Memory> own;
      const auto add_buffer = [&](int64_t values) {
        return buffers.emplace_back(own.emplace_back(launcher_.allocate(8 * values)).get());
      };
      if (compiled->layout.has_turns) add_buffer(plan.pieces * compiled->totals);
      const std::span flag = std::as_writable_bytes(std::span(&has_failed, 1));
      if (!stage.checks.empty()) launcher_.device.upload(flag, add_buffer(1));
      for (const Launch& launch : plan.launches) {
        launcher_.launch(compiled->function, launch.jobs * launch.team, buffers,
                         numbers_for(plan, launch, rows, symbols));
      }
      // Later stages may rely on the checks.
      if (!stage.checks.empty()) launcher_.device.download(buffers.back(), flag);
    });
    if (has_failed == 0) return;
    const Residence::Copies copies = residence_.copies_for(stage);
    report_failure(
        program_, stage,
        {symbols_, copies.views, map_each(copies.views, &View::data), {rows.begin, rows.end}});
  }

  Launcher& launcher_;
  const Program& program_;
  Codes& codes_;
  std::span<const int64_t> symbols_;
  Residence residence_;
};

}  // namespace

Backend backend_on(Device& device, std::string_view name) {
  const auto load =
      [launcher = std::make_shared<Launcher>(device)](const Program& program) -> RemoteProgram {
    const auto compile = [launcher](Routine& routine) {
      return std::make_shared<const CompiledStage>(*launcher, routine);
    };
    auto codes = std::make_shared<Codes>();
    for (const Step& step : program.steps) {
      if (const auto* kernel = std::get_if<Kernel>(&step)) {
        for (const Stage& stage : kernel->stages)
          codes->try_emplace(&stage, program, stage, compile);
      }
    }
    return
        [launcher, codes, &program](std::span<const int64_t> symbols, std::span<const View> views) {
          return std::make_unique<Call>(*launcher, program, *codes, symbols, views);
        };
  };
  return {.name = name,
          .capabilities = {.takes_split_reductions = false,
                           .runs_blocks = false,
                           .takes_updates_in_turn = false,
                           .has_every_algorithm = false,
                           .has_float64 = device.description.has_float64},
          .load = load};
}

}  // namespace serried::gpu
