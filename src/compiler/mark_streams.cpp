#include "compiler/mark_streams.h"

namespace serried {

void mark_streams(Program& program) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr) continue;
    std::set<BufferId> read;
    for (const Stage& stage : kernel->stages) read.merge(stage.reads());
    for (Stage& stage : kernel->stages) {
      for (Store& store : stage.stores) {
        store.streams = program.buffers[store.buffer].home == Home::Exported && !store.combine &&
                        !read.contains(store.buffer);
      }
    }
  }
}

}  // namespace serried
