#include "compiler/loop_passes/note_row_axes.h"

#include "core/algorithm.h"

namespace serried {
namespace {

void note_access(const Program& program, Kernel& kernel, BufferId buffer, const Index& index) {
  const auto is_row = [](Expr at) { return at->variables == bit_of(kRow) && !at->loads; };
  const auto is_inner = [](Expr at) { return at->variables >= bit_of(kFirstDense); };
  const auto axis = static_cast<int>(std::ranges::find_if(index, is_row) - index.begin());
  if (axis == count_of(index) || std::ranges::none_of(index, is_inner)) return;
  if (program.buffers[buffer].is_strided()) {
    kernel.strided_row_axes.push_back({buffer, axis});
  } else if (axis + 1 == count_of(index)) {
    kernel.has_adjacent_rows = true;
  }
}

}  // namespace

void note_row_axes(Program& program) {
  for (Step& step : program.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || kernel->partition) continue;
    for (const Stage& stage : kernel->stages) {
      if (stage.product) continue;  // which sizes its blocks by its own rules
      for (const Expr load : post_order(stage.sinks())) {
        if (load->kind == ExprKind::Load) note_access(program, *kernel, load->id, load->indices());
      }
      for (const Store& store : stage.stores)
        note_access(program, *kernel, store.buffer, store.index);
    }
  }
}

}  // namespace serried
