#include "compiler/loop_passes/remove_dead_stores.h"

#include <ranges>

namespace serried {

void remove_dead_stores(Program& program) {
  std::set<BufferId> read;
  std::set<SymbolId> used;
  for (const Size& size : program.output_sizes) size.collect_symbols(used);
  for (const Requirement& requirement : program.requirements) used.merge(requirement.symbols());
  for (Step& step : std::views::reverse(program.steps)) {
    const auto* measurement = std::get_if<Measurement>(&step);
    // A dead measurement becomes an empty kernel, which is erased at the end.
    if (measurement != nullptr && !used.contains(measurement->symbol)) step = Kernel{};
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      for (Stage& stage : std::views::reverse(kernel->stages)) {
        std::erase_if(stage.stores, [&](const Store& store) {
          return program.buffers[store.buffer].storage == Storage::Temporary &&
                 !read.contains(store.buffer);
        });
        read.merge(stage.reads());
      }
      std::erase_if(kernel->stages, [](const Stage& stage) { return stage.sinks().empty(); });
    }
    Footprint footprint = footprint_of(program, step);
    read.merge(footprint.reads);
    used.merge(footprint.symbols);
  }
  std::erase_if(program.steps, [](const Step& step) {
    return std::holds_alternative<Kernel>(step) && std::get<Kernel>(step).stages.empty();
  });
}

}  // namespace serried
