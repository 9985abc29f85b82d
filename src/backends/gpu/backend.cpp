#include "backends/gpu/backend.h"

#include <array>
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
        slots(routine.stage.buffers()),
        totals(Totals::members_in(routine.stage)),
        function(launcher.compile(print_stage(routine.stage, launcher.threads(totals)))) {}

  Routine routine;
  Layout layout;
  /// The routine's buffers that the kernel takes as parameters. Specialising for a size of 0 may
  /// have removed all accesses to the others.
  std::set<BufferId> slots;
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
        residence_(launcher.device, program, views) {}

  // Each stage is launched separately, because only the end of a launch synchronises all threads.
  void run(const Kernel& kernel) override {
    residence_.make_resident(footprint_of(program_, kernel));
    for (const Stage& stage : kernel.stages) run(stage, rows_of(kernel, stage, symbols_));
  }

  void run(const AlgorithmCall& call) override {
    residence_.make_resident(footprint_of(program_, call));
    blamed(call.origin, [&] { run_algorithm(launcher_, program_, call, residence_.views()); });
  }

  int64_t measure(BufferId buffer) override {
    residence_.make_resident({.reads = {buffer}});
    return read(residence_.views()[buffer].remote);
  }

  void fetch(BufferId buffer) override { residence_.fetch(buffer); }
  void release(BufferId buffer) override { residence_.release(buffer); }

 private:
  static void blamed(const Origin& origin, const std::function<void()>& work) try {
    work();
  } catch (const Error& error) {
    throw Error(origin.blame(error.what()));
  }

  int64_t read(RemoteAddress address) {
    int64_t value = 0;
    launcher_.device.download(address.memory, address.offset * 8,
                              std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// The device word that a kernel sets when a check fails. It is zeroed only once: the first
  /// failure ends the call, so the flag never needs resetting.
  RemoteAddress failure_flag() {
    if (!failure_flag_) {
      failure_flag_ = launcher_.device.allocate(8);
      launcher_.device.upload(std::array<std::byte, 8>{}, failure_flag_.get());
    }
    return {failure_flag_.get()};
  }

  /// For a parameter that a launch does not touch. Not every driver takes a null pointer.
  void* unused_buffer() {
    if (!unused_buffer_) unused_buffer_ = launcher_.device.allocate(0);
    return unused_buffer_.get();
  }

  void run(const Stage& stage, Rows rows) {
    bool has_failed = false;
    blamed(stage.origins[0], [&] {
      const auto [compiled, used, symbols] =
          codes_.at(&stage).prepare(symbols_, residence_.views());
      const Plan plan = plan_launches(compiled->layout, rows, symbols, compiled->function.threads);
      std::vector<RemoteAddress> buffers;
      for (const BufferId slot : compiled->slots)
        buffers.push_back(residence_.views()[used[slot]].remote);
      Device::Allocation partials;
      if (compiled->layout.has_iterations || compiled->layout.seeks_row) {
        const int64_t words = plan.words_of_partials(compiled->totals);
        if (words > 0) partials = launcher_.device.allocate(8 * words);
        buffers.push_back({words > 0 ? partials.get() : unused_buffer()});
      }
      if (!stage.checks.empty()) buffers.push_back(failure_flag());
      for (const Launch& launch : plan.launches) {
        launcher_.launch(compiled->function, launch.threads(), buffers,
                         numbers_for(plan, launch, rows, symbols));
      }
      // Read the flag now, although that waits for the device, because later stages may use the
      // checked values as indices.
      has_failed = !stage.checks.empty() && read(failure_flag()) != 0;
    });
    if (!has_failed) return;
    const Residence::Copies copies = residence_.copies_of(stage.buffers());
    report_failure(
        program_, stage,
        {symbols_, copies.views, map_each(copies.views, &View::data), {rows.begin, rows.end}});
  }

  Launcher& launcher_;
  const Program& program_;
  Codes& codes_;
  std::span<const int64_t> symbols_;
  Residence residence_;
  Device::Allocation failure_flag_;
  Device::Allocation unused_buffer_;
};

}  // namespace

Backend backend_on(Device& device, std::string_view name) {
  const auto launcher = std::make_shared<Launcher>(device);
  const auto describe = [launcher](const Program& program, const Kernel& kernel,
                                   std::span<const int64_t> symbols, std::span<const View> views) {
    return map_each(kernel.stages, [&](const Stage& stage) {
      const Routine routine = StageVariants(program, stage).latest(symbols, views);
      const Layout layout(routine.stage);
      return to_string(layout, plan_launches(layout, rows_of(kernel, stage, symbols),
                                             arguments_for(routine.parameters, symbols, views),
                                             launcher->threads(Totals::members_in(routine.stage))));
    });
  };
  const auto load = [launcher](const Program& program) -> RemoteProgram {
    const auto compile = [launcher](Routine& routine) {
      return std::make_shared<const CompiledStage>(*launcher, routine);
    };
    auto codes = std::make_shared<Codes>();
    for (const Step& step : program.steps) {
      invariant(!updates_an_argument(program, step), "a GPU cannot update an argument");
      if (const auto* kernel = std::get_if<Kernel>(&step)) {
        invariant(std::ranges::none_of(kernel->stages, &Stage::is_nested),
                  "a GPU takes no nested loops");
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
                           .stores_while_reducing = false,
                           .takes_hints = false,
                           .takes_serial_updates = false,
                           .updates_in_place = false,
                           .multiplies_matrices = false,
                           .selects_in_stages = false,
                           .has_every_algorithm = false,
                           .has_float64 = device.description.has_float64,
                           // Three are reserved, for partial results, the failure flag and spilled
                           // numbers.
                           .most_buffers = device.description.most_buffers - 3},
          .load = load,
          .describe_launches = describe,
          .memory = &device};
}

}  // namespace serried::gpu
