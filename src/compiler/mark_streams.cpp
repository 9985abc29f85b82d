#include "compiler/mark_streams.h"

#include <ranges>

namespace serried {
namespace {

// A smaller result is likely to be in the last-level cache when its reader comes.
constexpr int64_t kLargeIfReadSoon = 12 << 20;
constexpr int64_t kLarge = 4 << 20;

void mark_cold(const Program& program, Kernel& kernel) {
  std::set<BufferId> touched;
  for (Stage& stage : kernel.stages) {
    for (const BufferId buffer : stage.buffers()) {
      if (touched.insert(buffer).second && !program.buffers[buffer].is_scratch())
        stage.cold.insert(buffer);
    }
  }
}

}  // namespace

void mark_streams(Program& program) {
  std::set<BufferId> read_later;
  for (Step& step : std::views::reverse(program.steps)) {
    std::set<BufferId> read = footprint_of(program, step).reads;
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      mark_cold(program, *kernel);
      for (Stage& stage : kernel->stages) {
        for (Store& store : stage.stores) {
          if (program.buffers[store.buffer].home == Home::Exported && !store.combine &&
              !read.contains(store.buffer))
            store.streams_from = read_later.contains(store.buffer) ? kLargeIfReadSoon : kLarge;
        }
      }
    }
    read_later.merge(read);
  }
}

}  // namespace serried
